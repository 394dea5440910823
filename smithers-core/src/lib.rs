//! The reactive graph, scheduler and control components of Smithers workflows.
//!
//! Programs depend on the `smithers-workflow` package, which re-exports all of this.

// The macros name this crate as users know it.
extern crate self as smithers;

mod callback;
mod components;
mod durable;
mod event;
mod expansion;
mod facts;
mod failure;
mod flow;
mod interrupt;
mod key;
mod outcome;
mod reactive;
mod run;
mod schedule;
mod secrets;
mod step;

pub use smithers_macros::{Store, component, workflow};

pub use callback::{Action, Callback, CallbackOutput, Condition, IntoCondition, Returned};
pub use components::{
    Approval, Break, Continue, Decision, Fail, Human, Orchestration, Parallel, Phase, Ralph,
    RalphHandle, Sequence, Sleep, SmithersProvider, Stop, Task, Try, Using, Wait, use_db,
    use_ralph,
};
pub use durable::{
    SignalData, create_persisted, create_persisted_store, create_signal, create_store,
    create_transient,
};
pub use event::{Event, Resumed};
pub use failure::{Cause, Failure, FailureKind, Halt};
pub use flow::{Children, Flow, Ignored, Recordable, Recorded, Workflow};
pub use interrupt::Interrupter;
pub use key::Key;
pub use outcome::{LoopEnd, Outcome, RunError};
pub use reactive::{
    Effect, Memo, Mounted, ReadSignal, Signal, SignalValue, Store, StoreMap, WriteSignal, batch,
    create_effect, create_memo, on_cleanup, on_mount, provide_context, untrack, use_context,
};
pub use run::{Runner, run};
pub use step::{Progress, StopCondition};

use flow::Running;

/// For writing new kinds of step and container. The built-in agents and commands use only this.
pub mod engine {
    pub use crate::components::Fingerprint;
    pub use crate::durable::Fact;
    pub use crate::schedule::names_step;
    pub use crate::secrets::RunSecrets;
    pub use crate::step::{
        Attempt, ClockPause, CostShare, Question, Step, StepOptions, Wait, Waiting, container, step,
    };
}

#[doc(hidden)]
pub mod __private {
    pub use crate::expansion::*;
}
