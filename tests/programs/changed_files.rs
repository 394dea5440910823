//! What a program says of the files that it changed, and what checkpoints do under faults.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;
use smithers_testkit::{Repository, Sandbox};

use crate::program::*;

/// A user who owns no files.
const NOBODY: u32 = 65534;

/// A repository in which the case `steps` runs `middle`, and that ignores the cases' log.
fn project(middle: &str) -> (Sandbox, Repository) {
    let sandbox = with_middle(middle);
    let repo = Repository::new(&sandbox, "echo a >a.txt; echo z >z.txt; echo /log >.gitignore");
    (sandbox, repo)
}

/// Such as `deleted a.txt, added b.txt`, from the JSON outcome.
fn files(ran: &Ran) -> String {
    let outcome = ran.events().pop().unwrap();
    let mut files = Vec::new();
    for file in outcome["files"].as_array().unwrap() {
        files.push(format!(
            "{} {}",
            file["kind"].as_str().unwrap(),
            file["path"].as_str().unwrap()
        ));
    }
    files.join(", ")
}

fn steps(sandbox: &Sandbox) -> Command {
    case(sandbox, &["steps", "--json"])
}

/// The case `steps`, started by a shell `script` in which it is `"$@"`.
fn through_shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script, "sh"]).arg(executable("test-cases")).args(["steps", "--json"]);
    confined(sandbox, shell)
}

#[test]
fn a_test_that_an_agent_deleted_heads_the_summary() {
    let sandbox = Sandbox::new();
    Repository::new(&sandbox, "mkdir tests; echo false >tests/t.sh; echo a >a.txt");
    let work = "cat >/dev/null; rm tests/t.sh; echo b >>a.txt; seq 30 | xargs touch";
    sandbox.fake("claude", &format!("{work}; reply=Fixed; {CLAUDE_RESULT}"));
    run(&mut case(&sandbox, &["agent"]))
        .expect(0)
        .says("33 files changed; see `smithers diff ")
        .says("`\n  deleted tests/t.sh  +0 -1\n  changed a.txt  +1 -0\n  added   1\n")
        .says("  … and 12 more\ncompleted after");
}

#[test]
fn the_json_outcome_has_the_files_of_every_process_and_a_resume_names_what_changed_meanwhile() {
    let (sandbox, repo) = project("echo 1 >>new; test -e ../go");
    assert_eq!(files(&run(&mut steps(&sandbox)).expect(1)), "added new");
    let again = run(&mut case(&sandbox, &["steps"])).expect(1);
    assert!(!again.stderr.contains("last saw"), "{}", again.stderr);

    repo.sh("rm z.txt; echo mine >>a.txt; touch ../go");
    let ran = run(&mut steps(&sandbox)).expect(0);
    let notice = r#"files changed since the run last saw them: deleted "z.txt", changed "a.txt""#;
    assert!(ran.events().iter().any(|event| event["text"] == notice), "{}", ran.stdout);
    assert_eq!(
        ran.events().pop().unwrap()["files"],
        json!([{ "path": "new", "dir": null, "kind": "added", "lines_added": 3, "lines_removed": 0 }])
    );
}

#[test]
fn a_file_name_stays_text_and_is_redacted() {
    let (sandbox, repo) =
        project(r#"touch "$(printf 'x\033]0;t\007\ncompleted')" "k-$MY_TOKEN"; false"#);
    let secret = "s3cr3t-0123456789";
    for flags in [&["steps"][..], &["steps", "--json"]] {
        let ran = run(case(&sandbox, flags).env("MY_TOKEN", secret)).expect(1).says("added   k-");
        for text in [&ran.stdout, &ran.stderr] {
            assert!(!text.contains(secret) && !text.contains(['\x1b', '\x07']), "{text}");
            assert!(!text.contains("\ncompleted"), "{text}");
        }
        repo.sh(&format!("touch mine-{secret}"));
    }
}

#[test]
fn no_checkpoints_makes_no_store_and_claims_no_files() {
    let (sandbox, _) = project("rm a.txt");
    let ran = run(steps(&sandbox).arg("--no-checkpoints")).expect(0);
    assert!(ran.events().pop().unwrap()["files"].is_null());
    assert!(!sandbox.path("project/.git/smithers/smithers.db-checkpoints").exists());
}

#[test]
fn the_runs_log_and_database_are_no_change_but_files_named_like_them_are() {
    let (sandbox, _) = project("echo noise; echo 1 >run-tests.sh");
    let ran = run(&mut through_shell(&sandbox, r#""$@" --db run >out 2>err; cat out"#)).expect(0);
    assert_eq!(files(&ran), "added run-tests.sh");
}

#[test]
fn the_database_of_an_earlier_run_is_no_change_outside_a_repository_or_in_one() {
    let sandbox = with_middle("true");
    assert_eq!(files(&run(&mut steps(&sandbox)).expect(0)), "added log");
    assert!(sandbox.path("project/.smithers/smithers.db").exists());
    assert_eq!(files(&run(&mut steps(&sandbox)).expect(0)), "changed log");

    Repository::new(&sandbox, "true");
    sandbox.write("project/middle.sh", "echo x >>.smithers/smithers.db");
    assert_eq!(files(&run(steps(&sandbox).args(["--db", "../other.db"])).expect(0)), "changed log");
}

#[test]
fn a_change_inside_a_submodule_is_named() {
    let (sandbox, repo) = project("echo more >>lib/code; echo 1 >lib/new");
    repo.sh("set -e; git init -q ../lib; echo 1 >../lib/code; git -C ../lib add code
         git -C ../lib -c user.name=Test -c user.email=test@example.com commit -qm Start
         git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Add");
    assert_eq!(files(&run(&mut steps(&sandbox)).expect(0)), "changed lib/code, added lib/new");
}

#[test]
fn without_git_the_run_says_so_once_and_does_its_work() {
    let (sandbox, _) = project("echo 1 >new");
    std::os::unix::fs::symlink("/bin/sh", sandbox.path("bin/sh")).unwrap();
    let ran = run(steps(&sandbox).env("PATH", sandbox.path("bin"))).expect(0).says("`git`");
    assert_eq!(ran.stderr.matches("changes to files are not recorded").count(), 1, "{ran:?}");
    assert!(ran.events().pop().unwrap()["files"].is_null());
    assert_eq!(sandbox.read("project/new").unwrap(), "1\n");
}

#[test]
fn a_store_that_cannot_grow_is_reported_and_the_next_run_has_checkpoints() {
    let (sandbox, repo) = project("echo 1 >>a.txt");
    repo.sh("head -c 8000000 /dev/urandom >large");
    let large = repo.sh("cksum large");
    run(&mut through_shell(&sandbox, r#"ulimit -f 4000; trap '' XFSZ; exec "$@""#))
        .expect(0)
        .says("changes to files are not recorded");
    assert_eq!(repo.sh("cksum large; cat a.txt"), format!("{large}\na\n1"));
    assert_eq!(files(&run(&mut steps(&sandbox)).expect(0)), "changed a.txt");
}

#[test]
fn what_cannot_be_read_is_named_and_is_neither_deleted_nor_added() {
    let sandbox = with_middle("chmod 0 a.txt open; chmod 700 closed; echo 1 >new");
    let repo = Repository::new(&sandbox, "mkdir open closed; touch a.txt open/x closed/y");
    repo.sh("echo /log >.gitignore; chmod 0 closed");
    let mut command = steps(&sandbox);
    // Permissions keep nothing from root, so it runs a copy of the program as another user.
    if rustix::process::geteuid().is_root() {
        let copy = sandbox.path("bin/cases");
        repo.sh(&format!("cp '{}' ../bin/cases", executable("test-cases").display()));
        repo.sh(&format!("chown -R {NOBODY} .."));
        command = confined(&sandbox, Command::new(copy));
        command.args(["steps", "--json"]).uid(NOBODY).gid(NOBODY);
    }
    let ran = run(&mut command);
    std::fs::set_permissions(sandbox.path("project/open"), PermissionsExt::from_mode(0o700))
        .unwrap();
    let mut ran = ran.expect(0);
    for name in ["a.txt", "open", "closed"] {
        ran = ran.says(&format!("/{name}`, as it cannot be read"));
    }
    assert_eq!(files(&ran), "added new");
}
