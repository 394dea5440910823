//! The secrets that a run's steps redact, and the variables that they withhold.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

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
    store_names(&current_step("mark_secret_variable"), facts::SECRET_VARIABLES, [name.to_owned()]);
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
    withhold(&step, name);
    store_names(&step, facts::WITHHELD_VARIABLES, [name.to_owned()]);
}

#[track_caller]
fn current_step(function: &str) -> Step {
    let Some(step) = Step::current() else {
        panic!("`{function}` was called outside a run; call it in a `#[component]` function");
    };
    step
}

/// The variables that a run has come to withhold, besides those of its [`RunDefaults`].
#[derive(Default)]
struct Withheld {
    variables: Mutex<BTreeSet<String>>,
    has_run_command: AtomicBool,
}

/// Withholds a variable for the rest of this run, and says whether that is new.
fn withhold(step: &Step, name: &str) -> bool {
    let mut secrets = secrets_of(step);
    if secrets.withheld_variables().any(|withheld| withheld == name) {
        return false;
    }
    step.run_local::<Withheld>().variables.lock().insert(name.to_owned());
    secrets.add_credentials(&[name], &Env::default());
    step.secrets().add(secrets.redactor());
    true
}

/// The credential variables of agents that were made outside any run. Any run may use such an
/// agent, and the environment belongs to the process, so every run withholds them.
static MADE_OUTSIDE_A_RUN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Withholds the credentials of an agent that has just been made.
#[doc(hidden)]
pub fn withhold_credentials(credentials: &[&str]) {
    match Step::current() {
        Some(step) => withhold_from_now_on(&step, credentials),
        None => MADE_OUTSIDE_A_RUN.lock().extend(credentials.iter().map(|name| name.to_string())),
    }
}

fn withhold_from_now_on(step: &Step, credentials: &[&str]) {
    let is_late = step.run_local::<Withheld>().has_run_command.load(Ordering::Relaxed);
    for name in credentials {
        if withhold(step, name) && is_late && Env::default().get(name).is_some() {
            step.lasting_notice(format!(
                "commands that ran before this agent was known inherited its {name}; \
                 call `withhold_variable({name:?})` before them"
            ));
        }
    }
}

/// Withholds the credentials of an agent that is about to run. Their names are stored, because a
/// resume may not make the agent again.
#[doc(hidden)]
pub fn remember_credentials(step: &Step, credentials: &[&str]) {
    withhold_from_now_on(step, credentials);
    let variables = step.run_local::<Withheld>().variables.lock().clone();
    store_names(step, facts::WITHHELD_VARIABLES, variables);
}

/// Adds `names` to the set that `fact` holds.
fn store_names(step: &Step, fact: Fact<BTreeSet<String>>, names: impl IntoIterator<Item = String>) {
    let mut stored = stored_names(step, fact.clone());
    let before = stored.len();
    stored.extend(names);
    if stored.len() > before {
        // A set of names can always be encoded.
        let _ = step.remember_shared(fact, &stored);
    }
}

fn stored_names(step: &Step, fact: Fact<BTreeSet<String>>) -> BTreeSet<String> {
    // A fact that does not decode stops the run, so no process starts.
    step.recall_shared(fact).ok().flatten().unwrap_or_default()
}

/// Notes that a command has run, so that a notice can say if it inherited a key that is withheld
/// later.
#[doc(hidden)]
pub fn note_command(step: &Step) {
    step.run_local::<Withheld>().has_run_command.store(true, Ordering::Relaxed);
}

fn secrets_of(step: &Step) -> Secrets {
    let mut secrets = match use_context::<RunDefaults>() {
        Some(defaults) => defaults.secrets,
        None => step.run_local::<RunDefaults>().secrets.clone(),
    };
    let mut variables = stored_names(step, facts::WITHHELD_VARIABLES);
    variables.extend(step.run_local::<Withheld>().variables.lock().iter().cloned());
    variables.extend(MADE_OUTSIDE_A_RUN.lock().iter().cloned());
    for variable in &variables {
        secrets.add_credentials(&[variable], &Env::default());
    }
    for variable in stored_names(step, facts::SECRET_VARIABLES) {
        if let Some(value) = Env::default().get(&variable) {
            // A value that has become too short since it was marked would match ordinary text.
            let _ = secrets.add(&value);
        }
    }
    secrets
}

/// Adds the values in `secrets` to those that the run redacts, and the other way round.
fn merge_with_run(step: &Step, secrets: &mut Secrets) {
    step.secrets().add(secrets.redactor());
    secrets.extend(&step.secrets().redactor());
}

/// What a process that `step` starts runs under: it stops with the run, a resume waits for it, and
/// secrets are kept.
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
    supervision
}

/// `supervision` for a step that has its own `env` and `credentials`, whose secrets the whole run
/// then redacts.
#[doc(hidden)]
pub fn supervision_with_env(
    step: &Step,
    supervision: &Supervision,
    env: &Env,
    credentials: &[&str],
) -> Supervision {
    let mut supervision = supervision.clone();
    supervision.secrets.add_credentials(credentials, env);
    supervision.secrets.add_env(env);
    merge_with_run(step, &mut supervision.secrets);
    supervision
}
