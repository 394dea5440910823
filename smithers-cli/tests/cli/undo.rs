//! `smithers undo`.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, process};

use smithers::agents::Agents;
use smithers::prelude::*;
use smithers::{Flow, Outcome, Runner};
use smithers_testkit::{Repository, Sandbox};

/// A repository with one run, `night`.
struct Project {
    repo: Repository,
    sandbox: Sandbox,
}

impl Project {
    fn new(set_up: &str) -> Self {
        let sandbox = Sandbox::new();
        Self { repo: Repository::new(&sandbox, set_up), sandbox }
    }

    fn sh(&self, script: &str) -> String {
        self.repo.sh(script)
    }

    async fn db(&self) -> Db {
        Db::open(smithers::db::locate(&self.sandbox.dir())).await.unwrap().with_execution("night")
    }

    async fn runner(&self) -> Runner {
        Agents::new().dir(self.sandbox.dir()).runner().db(self.db().await)
    }

    async fn run(&self, flow: Flow<'_>) -> String {
        self.runner().await.run(flow).await.unwrap_or_else(Outcome::from).to_string()
    }

    /// Runs each script as a step, named `s0`, `s1` and so on.
    async fn run_steps(&self, scripts: &[&str]) -> String {
        let steps = workflow! {
            for (index, script) in scripts.iter().enumerate() key index {
                <Command name={format!("s{index}")} run={*script} />
            }
        };
        self.run(steps).await
    }

    /// What the command prints, which must end with this exit code.
    #[track_caller]
    fn smithers(&self, code: i32, line: &str) -> String {
        let mut command = process::Command::new(env!("CARGO_BIN_EXE_smithers"));
        command.env_clear().envs(self.sandbox.env()).current_dir(self.sandbox.dir());
        let output = command.args(line.split(' ')).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {text}");
        text.replace(self.sandbox.dir().to_str().unwrap(), "$DIR")
    }

    /// Runs the command that an undo printed.
    #[track_caller]
    fn return_from(&self, undo: &str) {
        let command = undo.lines().find_map(|line| line.split_once("with: smithers ")).unwrap().1;
        self.smithers(0, &format!("{command} --yes"));
    }
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "`{words}` is not in:\n{text}");
}

#[tokio::test]
async fn undo_lists_and_asks_names_the_commits_that_stand_and_can_be_returned_from() {
    let project = Project::new("echo a >a; echo b >b");
    project.run_steps(&["rm a; echo 1 >>b; git commit -qam Night", "echo 1 >new"]).await;
    let commit = project.sh("git log -1 --format='%h %s'");
    assert_eq!(
        project.smithers(1, "undo"),
        format!(
            "In $DIR:\n  restore a\n  change  b\n  delete  new\n\
             These commits stand, as no branch is moved:\n  {commit}\n\
             error: no file was touched; add `--yes` to change these\n"
        )
    );
    assert_eq!(project.sh("cat *"), "b\n1\n1");

    let undo = project.smithers(0, "undo --yes");
    assert_eq!(project.sh("cat *; git log -1 --format='%h %s'"), format!("a\nb\n{commit}"));
    assert_has(&project.smithers(0, "undo"), "There is nothing to take back.");
    project.return_from(&undo);
    assert_eq!(project.sh("cat *"), "b\n1\n1");
    assert_has(&project.smithers(1, "undo --return 1"), "has no undo 1");
    assert_has(&project.smithers(1, "undo --since s9"), "Command(s1)");
}

#[tokio::test]
async fn an_undone_run_is_not_resumed_until_its_files_are_returned() {
    let project = Project::new("echo a >a");
    let steps = ["echo 1 >>work", "test -e ../go"];
    assert_has(&project.run_steps(&steps).await, "failed");
    let undo = project.smithers(0, "undo --yes");
    project.sh("touch ../go");
    assert_has(&project.run_steps(&steps).await, "were taken back");
    project.return_from(&undo);
    assert_eq!(project.run_steps(&steps).await, "completed");
    assert_eq!(project.sh("cat work"), "1");
}

#[tokio::test]
async fn what_the_user_edited_between_two_steps_stays() {
    let project = Project::new("seq 5 >n");
    let steps = ["echo 6 >>n", "test -e ../go", "echo 7 >>n"];
    project.run_steps(&steps).await;
    project.sh("touch ../go; (echo mine; cat n) >t; mv t n; echo 1 >mine");
    assert_eq!(project.run_steps(&steps).await, "completed");
    project.smithers(0, "undo --since s2 --yes");
    assert_eq!(project.sh("cat n mine | xargs"), "mine 1 2 3 4 5 6 1");
    project.smithers(0, "undo --yes");
    assert_eq!(project.sh("cat n mine | xargs"), "mine 1 2 3 4 5 1");
}

#[tokio::test]
async fn a_shared_change_is_taken_back_for_all_its_steps_or_for_none() {
    let project = Project::new("echo 0 >n");
    let both = workflow! {
        <Parallel>
            <Command name="a" run="until test -e b; do sleep 0.01; done; echo a >>n; touch a" />
            <Command name="b" run="echo b >>n; touch b; until test -e a; do sleep 0.01; done" />
        </Parallel>
    };
    assert_eq!(project.run(both).await, "completed");
    assert_has(&project.smithers(1, "undo --since b --yes"), "at the same time");
    assert_eq!(project.sh("ls | xargs"), "a b n");
    project.smithers(0, "undo --yes");
    assert_eq!(project.sh("ls; cat n"), "n\n0");
}

#[tokio::test]
async fn going_back_to_a_step_that_was_rolled_back_brings_back_the_work_before_it() {
    let project = Project::new("echo a >a");
    let caught = workflow! {
        let _caught = <Try rollback>
            <Command run="echo 1 >early" />
            <Command name="bad" run="echo 1 >late; false" />
        </Try>;
    };
    assert_eq!(project.run(caught).await, "completed");
    project.smithers(0, "undo --since bad --yes");
    assert_eq!(project.sh("ls | xargs"), "a early");
}

#[tokio::test]
async fn an_overlap_in_one_directory_leaves_every_directory_as_it_is() {
    let project = Project::new("echo a >a");
    let two_places = workflow! {
        <Command run="echo here >a" />
        <Worktree branch="side"><Command run="echo there >b" /></Worktree>
    };
    assert_eq!(project.run(two_places).await, "completed");
    project.sh("for b in ../worktrees/*/*/b; do echo mine >$b; done");
    assert_has(&project.smithers(1, "undo --yes"), "`b`");
    assert_eq!(project.sh("cat a"), "here");
    project.sh("for b in ../worktrees/*/*/b; do echo there >$b; done");
    project.smithers(0, "undo --yes");
    assert_eq!(project.sh("cat a; ls ../worktrees/*/*/"), "a\na");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_run_is_refused_and_once_killed_only_what_it_wrote_is_taken_back() {
    use sqlx::Connection;

    let project = Project::new("echo a >a");
    let runner = project.runner().await;
    let hang = workflow! { <Command run="rm a; echo 1 >half; touch ../begun; sleep 600" /> };
    let run = tokio::spawn(async move { runner.run(hang).await.is_ok() });
    crate::sandbox::eventually("it begins", || project.sandbox.path("begun").exists());
    assert_has(&project.smithers(1, "undo --yes"), "is already running");
    run.abort();
    _ = run.await;
    crate::sandbox::eventually("it ends", || project.smithers(0, "ls").contains("interrupted"));

    // The run's last sign of life is moved back, as if the user came ten seconds after it.
    project.sh("sleep 0.05");
    let last_active = smithers::db::engine::now() - 10_000;
    project.sh("sleep 0.05; echo 1 >mine");
    let database = format!("sqlite:{}", project.db().await.path().unwrap().display());
    let mut connection = sqlx::SqliteConnection::connect(&database).await.unwrap();
    let update = sqlx::query("UPDATE smithers_executions SET active_at = ?").bind(last_active);
    update.execute(&mut connection).await.unwrap();

    let undo = project.smithers(0, "undo --yes");
    assert_has(&undo, "counts as the step's:\n  $DIR/half\n");
    assert_has(&undo, "those edits stay:\n  $DIR/mine\n");
    assert_eq!(project.sh("ls | xargs"), "a mine");
    project.return_from(&undo);
    project.smithers(0, "undo --yes");
    assert_eq!(project.sh("ls | xargs"), "a mine");
}

const NAMES: &[&[u8]] = &[
    b"a",
    b"b.txt",
    b"with space",
    b"-dash",
    b":colon*",
    b"line\nbreak\"",
    b"\xff\xfe",
    b"\xc3\xa9",
];
const CONTENTS: &[&str] = &["", "one\\n", "crlf\\r\\nlines\\r\\n", "\\0\\1\\377", "$Id$ no end"];
const ATTRIBUTES: &[&str] = &["* text eol=crlf", "* filter=upper ident", "* text=auto", "* binary"];

/// Shell that sets `variable` to a random path, and makes the folder above it a real one.
fn random_path(random: &mut fastrand::Rng, variable: &str) -> Vec<u8> {
    let mut name = || [&b"'"[..], NAMES[random.usize(..NAMES.len())], b"'"].concat();
    let (folder, file) = (name(), name());
    if random.bool() {
        return [variable.as_bytes(), b"=./", &file, b"\n"].concat();
    }
    let make = b"; test -d \"$d\" && test ! -L \"$d\" || { rm -f \"$d\"; mkdir \"$d\"; }\n";
    [&b"d=./"[..], &folder, make, variable.as_bytes(), b"=\"$d\"/", &file, b"\n"].concat()
}

fn random_script(random: &mut fastrand::Rng, step: usize) -> Vec<u8> {
    let mut script = format!("(echo {step}; cat both) >t; mv t both\n").into_bytes();
    for _ in 0..12 {
        script.extend(random_path(random, "q"));
        script.extend(random_path(random, "p"));
        let content = CONTENTS[random.usize(..CONTENTS.len())];
        let is_file = r#"test -f "$p" && test ! -L "$p""#;
        let change = match random.u8(..10) {
            0..3 => format!(r#"rm -rf "$p"; printf '{content}' >"$p""#),
            3 => format!(r#"{is_file} && printf '{content}' >>"$p""#),
            4 => r#"rm -rf "$p""#.to_owned(),
            5 => r#"test -e "$q" || test -L "$q" || mv "$p" "$q""#.to_owned(),
            6 => format!(r#"{is_file} && chmod {} "$p""#, if random.bool() { 755 } else { 644 }),
            7 => r#"rm -rf "$p"; ln -s "$HOME" "$p""#.to_owned(),
            8 => r#"rm -rf "$p"; mkdir "$p"; echo in >"$p/in""#.to_owned(),
            _ => format!("echo '{}' >.gitattributes", ATTRIBUTES[random.usize(..ATTRIBUTES.len())]),
        };
        script.extend(format!("{change}\n").bytes());
    }
    script.extend(b"true\n");
    script
}

/// The mode and the bytes of each file and link.
type Snapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn snapshot(dir: &Path, skipped: &str) -> Snapshot {
    let mut files = Snapshot::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let (path, found) = (entry.path(), entry.metadata().unwrap());
        if entry.file_name() == skipped {
            continue;
        } else if found.is_dir() {
            files.extend(snapshot(&path, skipped));
        } else if found.is_symlink() {
            let target = fs::read_link(&path).unwrap().into_os_string().into_vec();
            files.insert(path, (0, target));
        } else {
            let bytes = fs::read(&path).unwrap();
            files.insert(path, (found.permissions().mode() & 0o170100, bytes));
        }
    }
    files
}

#[tokio::test]
#[ignore = "slow"]
async fn going_back_to_any_step_gives_exactly_its_bytes_and_spares_all_that_is_the_users() {
    const STEPS: usize = 5;
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let project = Project::new("seq 5 >both; echo a >a; echo '*.env' >.gitignore");
        project.sh("git config core.autocrlf true; git config filter.upper.clean 'tr a-z A-Z'
                    git config filter.upper.smudge 'tr A-Z a-z'
                    echo key >my.env; echo staged >b.txt; git add b.txt; echo unstaged >>b.txt");
        for step in 0..STEPS {
            let script = random_script(&mut random, step);
            fs::write(project.sandbox.path(&format!("step-{step}")), script).unwrap();
        }
        let dir = project.sandbox.dir();
        let outside = || {
            [snapshot(&dir.join(".git"), "smithers"), snapshot(&project.sandbox.path("home"), "")]
        };
        let untouched = outside();
        let snapshots = Mutex::new(vec![snapshot(&dir, ".git")]);
        let note = &|| snapshots.lock().unwrap().push(snapshot(&dir, ".git"));
        let steps = workflow! {
            for step in 0..STEPS {
                <Command name={format!("s{step}")} run={format!("sh ../step-{step}")} on_finished={|_| note()} />
            }
        };
        assert_eq!(project.run(steps).await, "completed");

        project.sh("echo later >>both; echo later >>my.env; echo later >mine");
        let edited = snapshot(&dir, ".git");
        let with_later_edits = |step: usize| {
            let mut files = snapshots.lock().unwrap()[step].clone();
            files.get_mut(&dir.join("both")).unwrap().1.extend(b"later\n");
            for path in ["my.env", "mine"].map(|name| dir.join(name)) {
                files.insert(path.clone(), edited[&path].clone());
            }
            files
        };
        let mut order: Vec<_> = (0..STEPS).collect();
        random.shuffle(&mut order);
        for step in order {
            let undo = project.smithers(0, &format!("undo --since s{step} --yes"));
            assert_eq!(snapshot(&dir, ".git"), with_later_edits(step), "seed {seed}, step {step}");
            project.return_from(&undo);
            assert_eq!(snapshot(&dir, ".git"), edited, "seed {seed}, back from step {step}");
        }
        // One undo on top of another.
        for step in [3, 1, 0] {
            project.smithers(0, &format!("undo --since s{step} --yes"));
            assert_eq!(snapshot(&dir, ".git"), with_later_edits(step), "seed {seed}, on to {step}");
        }
        assert_eq!(outside(), untouched, "seed {seed}");
    }
}

#[tokio::test]
async fn undo_in_a_copy_of_the_repository_leaves_the_original_and_its_worktree_alone() {
    let project = Project::new("echo a >a");
    let flow = workflow! {
        <Command run="echo 1 >>a" />
        <Worktree branch="w"><Command run="echo 2 >>a" /></Worktree>
    };
    assert_eq!(project.run(flow).await, "completed");
    project.db().await.close().await.unwrap();
    project.sh("cp -a ../project ../copy");
    project.smithers(0, "undo --yes --db ../copy/.git/smithers/smithers.db");
    assert_eq!(project.sh("cat ../copy/a a ../worktrees/*/*/a | xargs"), "a a 1 a 2");
}

#[tokio::test]
async fn work_that_is_taken_back_is_no_longer_remembered_as_done() {
    #[component]
    fn Units() -> Workflow {
        let done = create_remembered("done", Vec::<String>::new());
        workflow! {
            for unit in ["a", "b"] {
                if !done.get().contains(&unit.to_owned()) {
                    <Command name={unit} run={format!("echo x >>{unit}")} />
                    done.update(|done| done.push(unit.to_owned()));
                }
            }
        }
    }
    for undo in ["undo --yes", "undo --yes --since b"] {
        let project = Project::new("touch notes");
        assert_eq!(project.run(workflow! { <Units /> }).await, "completed");
        project.smithers(0, undo);
        let next = project.runner().await.db(project.db().await.with_execution("next"));
        next.run(workflow! { <Units /> }).await.unwrap();
        assert_eq!(project.sh("cat a b | xargs"), "x x", "{undo}");
    }
}
