//! The reactive graph, scheduler and control components of Smithers workflows.
//!
//! Programs depend on the `smithers-workflow` package, which re-exports all of this.

// The macros name this crate as users know it.
extern crate self as smithers;

// Types that every layer uses.
mod clock;
mod event;
mod failure;
mod interrupt;
mod key;
mod remedy;
mod secrets;

// The layers, lowest first. Each imports only those before it, which a test checks.
mod reactive;

mod journal;

mod schedule;

mod step;

mod state;

mod expansion;

mod components;

mod runner;

pub use smithers_macros::{Store, component, workflow};

pub use crate::components::{
    Approval, Break, Continue, Decision, Fail, Human, Orchestration, Parallel, Phase, Ralph,
    RalphHandle, Sequence, Sleep, Stop, Task, Try, Using, Wait, use_ralph,
};
pub use crate::event::{Event, Resumed};
pub use crate::failure::{Cause, Failure, FailureKind, Halt};
pub use crate::interrupt::Interrupter;
pub use crate::journal::LoopEnd;
pub use crate::key::Key;
pub use crate::reactive::{
    Effect, Memo, Mounted, ReadSignal, Returned, Signal, SignalValue, Store, StoreMap, WriteSignal,
    batch, create_effect, create_memo, on_cleanup, on_mount, provide_context, untrack, use_context,
};
pub use crate::runner::{Outcome, RunError, Runner, SmithersProvider, run};
pub use crate::schedule::{
    Action, Callback, CallbackOutput, Children, Condition, Flow, Ignored, IntoCondition,
    Recordable, Recorded, Workflow,
};
pub use crate::state::{
    SignalData, create_persisted, create_persisted_store, create_remembered, create_signal,
    create_store, create_transient, use_db,
};
pub use crate::step::{Progress, StopCondition};

/// For writing new kinds of step and container. The built-in agents and commands use only this.
pub mod engine {
    pub use smithers_db::{Question, Waiting};

    pub use crate::journal::Fact;
    #[doc(hidden)]
    pub use crate::journal::Note;
    pub use crate::remedy::Remedy;
    pub use crate::schedule::Wait;
    pub use crate::secrets::RunSecrets;
    pub use crate::step::{Attempt, Step, StepOptions, container, step};
    #[doc(hidden)]
    pub use crate::step::{
        ClockPause, CostShare, FileTracking, FilesHook, NeedsStartFiles, Notes, StartHook,
    };
}

#[doc(hidden)]
pub mod __private {
    pub use crate::expansion::*;
}
