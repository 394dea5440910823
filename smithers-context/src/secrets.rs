//! The secrets that a run's steps redact, and the variables that they withhold.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use smithers_core::engine::{Fact, Step};
use smithers_core::use_context;
use smithers_process::{Env, Secrets, Stop, Supervision};
use smithers_secrets::{Redactor, SecretTooShort};

use crate::{RunDefaults, facts};

/// Redacts `value` from all that the run stores or shows from now on, except the values that the
/// workflow records.
///
/// The value is never stored, so after a resume it is a secret only once this is called again. That
/// happens before any step of the calling component runs, but not if the component has finished.
///
/// # Panics
///
/// Outside a run. There, use `Agents::secret`.
#[track_caller]
pub fn mark_secret(value: &str) -> Result<(), SecretTooShort> {
    let mut marked = Redactor::default();
    marked.add(value)?;
    current_step("mark_secret").secrets().add(&marked);
    Ok(())
}

/// [`mark_secret`] for the value of a variable, if it is set. Processes still inherit it.
///
/// The name is stored, so the output of processes stays redacted after a resume.
#[track_caller]
pub fn mark_secret_variable(name: &str) -> Result<(), SecretTooShort> {
    if let Some(value) = Env::default().get(name) {
        mark_secret(&value)?;
    }
    store_name(&current_step("mark_secret_variable"), facts::SECRET_VARIABLES, name);
    Ok(())
}

/// Redacts a variable's value and keeps it from the execution's processes from now on, except for
/// an agent whose credential it is.
///
/// # Panics
///
/// Outside a run. There, use `Agents::withhold_variable`.
#[track_caller]
pub fn withhold_variable(name: &str) {
    let step = current_step("withhold_variable");
    step.run_local::<Withheld>().0.lock().insert(name.to_owned());
    let mut withheld = Secrets::default();
    withheld.add_credentials(&[name], &Env::default());
    step.secrets().add(withheld.redactor());
    step.secrets().note_withheld([name]);
    store_name(&step, facts::WITHHELD_VARIABLES, name);
}

#[track_caller]
fn current_step(function: &str) -> Step {
    let Some(step) = Step::current() else {
        panic!("`{function}` was called outside a run; call it in a `#[component]` function");
    };
    step
}

/// The variables that a run has been told to withhold. Those named above a `<SmithersProvider>` are
/// in no fact of its execution.
#[derive(Default)]
struct Withheld(Mutex<BTreeSet<String>>);

/// Adds `name` to the set that `fact` holds.
fn store_name(step: &Step, fact: Fact<BTreeSet<String>>, name: &str) {
    let mut stored = stored_names(step, fact.clone());
    if stored.insert(name.to_owned()) {
        // A set of names can always be encoded.
        let _ = step.remember_shared(fact, &stored);
    }
}

fn stored_names(step: &Step, fact: Fact<BTreeSet<String>>) -> BTreeSet<String> {
    // A fact that does not decode stops the run, so no process starts.
    step.recall_shared(fact).ok().flatten().unwrap_or_default()
}

fn secrets_of(step: &Step) -> Secrets {
    let mut secrets = match use_context::<RunDefaults>() {
        Some(defaults) => defaults.secrets,
        None => step.run_local::<RunDefaults>().secrets.clone(),
    };
    let mut withheld = stored_names(step, facts::WITHHELD_VARIABLES);
    withheld.extend(step.run_local::<Withheld>().0.lock().iter().cloned());
    for variable in withheld {
        secrets.add_credentials(&[&variable], &Env::default());
    }
    for variable in stored_names(step, facts::SECRET_VARIABLES) {
        if let Some(value) = Env::default().get(&variable) {
            // A value that has become too short since it was marked would match ordinary text.
            let _ = secrets.add(&value);
        }
    }
    secrets
}

/// Makes the run redact and withhold the variables whose names its execution has stored.
#[doc(hidden)]
pub fn recall_secrets(step: &Step) {
    merge_with_run(step, &mut secrets_of(step));
}

/// Adds the values in `secrets` to those that the run redacts, and the other way round.
fn merge_with_run(step: &Step, secrets: &mut Secrets) {
    step.secrets().add(secrets.redactor());
    step.secrets().note_withheld(secrets.withheld_variables());
    secrets.extend(&step.secrets().redactor());
}

/// What a process that `step` starts runs under: it stops with the run, a resume waits for it,
/// secrets are kept, and any [`Sandbox`](crate::Sandbox) above confines it.
///
/// Call it from the step's own future, as it reads context. A process that ends as
/// [`Stopped`](smithers_process::Ending::Stopped) should make the step return
/// [`Halt::Interrupted`](smithers_core::Halt::Interrupted).
pub fn supervision(step: &Step) -> Supervision {
    let mut secrets = secrets_of(step);
    merge_with_run(step, &mut secrets);
    let run = step.interrupter();
    let stop = Stop::with_parent(move || {
        let run = run.clone();
        Box::pin(async move { run.raised().await })
    });
    let mut supervision = Supervision::new(secrets).with_stop(stop);
    supervision.lock = step.children_lock();
    supervision.confinement = use_context();
    supervision
}

/// `supervision` for a step that has its own `env`, whose secrets the whole run then redacts.
#[doc(hidden)]
pub fn supervision_with_env(step: &Step, supervision: &Supervision, env: &Env) -> Supervision {
    let mut supervision = supervision.clone();
    supervision.secrets.add_env(env);
    merge_with_run(step, &mut supervision.secrets);
    supervision
}
