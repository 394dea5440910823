//! The repository's hooks and signing, for `<Commit>` and `<Merge>`.

use smithers::{Try, create_signal, workflow};
use smithers_agents::git::{Commit, HookFailed, Merge, Worktree, needs_repair};

use super::merge::meanwhile;
use super::{Project, Sh};
use crate::eventually;

const NO_TODO: &str = "! git diff --cached | grep '^+.*TODO'";

impl Project {
    fn hook(&self, path: &str, script: &str) {
        self.sandbox.fake("hook", script);
        self.sh(&format!("mkdir -p $(dirname {path}); mv ../bin/hook {path}"));
    }
}

#[tokio::test]
async fn what_a_hook_refuses_fails_for_repair_even_if_the_agent_went_around_it() {
    let project = Project::new().await;
    project.hook(".git/hooks/pre-commit", NO_TODO);
    let refusals = create_signal(Vec::new());
    let output = |failure: smithers::Failure| failure.cause::<HookFailed>().unwrap().output;
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run="echo TODO >a.txt" />
                <Try only={needs_repair}><Commit message="Work" on_error={|failure| refusals.update(|all| all.push(output(failure)))} /></Try>
                <Sh run="git commit -qam Work --no-verify" />
                <Try only={needs_repair}><Merge on_error={|failure| refusals.update(|all| all.push(output(failure)))} /></Try>
                <Sh run="test $(git rev-list --count main) = 1 && echo done >a.txt" />
                <Merge />
            </Worktree>
        })
        .await;
    assert_eq!(refusals.get(), ["+TODO\n", "+TODO\n"]);
    assert_eq!((project.log(), project.sh("cat a.txt")), ("Start, Work".into(), "done".into()));
    project.assert_tidy();
}

#[tokio::test]
async fn no_verify_skips_them() {
    let project = Project::new().await;
    for hook in ["pre-commit", "prepare-commit-msg", "commit-msg"] {
        project.hook(&format!(".git/hooks/{hook}"), "exit 1");
    }
    project
        .completes(workflow! {
            <Sh run="touch one" /><Commit message="One" no_verify />
            <Worktree branch="w"><Sh run="touch two" /><Merge no_verify /></Worktree>
        })
        .await;
    assert_eq!(project.log(), "Start, One, Land w");
}

#[tokio::test]
async fn hooks_see_only_the_own_change_and_what_they_make_of_it_is_checked_and_lands() {
    let project = Project::new().await;
    let log = project.sandbox.path("log");
    let format = "for file in $(git diff --cached --name-only); do echo formatted >>$file; git add $file; done";
    project.hook(".git/hooks/pre-commit", format);
    project.hook(".git/hooks/commit-msg", r#"printf '\nTrailer: yes\n' >>"$1""#);
    project.hook(".git/hooks/post-commit", &format!("git log -1 --format=%s >>{log:?}"));
    project.sh("echo mine >b.txt; git add b.txt");
    let others = meanwhile("touch others")
        .replace("add -A", "add others")
        .replace("commit -qm Meanwhile", "-c core.hooksPath=none commit -qm Others others");
    project
        .completes(workflow! {
            <Sh run="touch one" /><Commit message="One" />
            <Worktree branch="w">
                <Sh run={format!("touch two; {others}")} /><Merge check="grep formatted two" />
            </Worktree>
        })
        .await;
    assert_eq!(
        project.sh("git grep -c formatted HEAD; git status --porcelain"),
        "HEAD:one:1\nHEAD:two:1\nM  b.txt"
    );
    assert_eq!(
        project.sh("git log --reverse --format=%s --grep Trailer; cat ../log"),
        "One\nLand w\nOne\nLand w"
    );
}

#[tokio::test]
async fn what_a_hook_mends_before_it_refuses_stays_for_the_next_attempt() {
    let project = Project::new().await;
    project.hook(".git/hooks/pre-commit", "grep -q tidy a.txt || { echo tidy >a.txt; exit 1; }");
    let flow = workflow! {
        <Worktree branch="w"><Sh run="echo untidy | tr i y >a.txt" /><Try><Merge /></Try><Merge /></Worktree>
    };
    project.completes(flow).await;
    assert_eq!(project.sh("cat a.txt"), "tidy");
}

#[tokio::test]
async fn hooks_in_an_ignored_folder_of_the_main_checkout_hold_in_a_worktree() {
    let project = Project::new().await;
    project.hook(".husky/_/pre-commit", NO_TODO);
    project.sh("echo '*' >.husky/_/.gitignore; git config core.hooksPath .husky/_");
    let flow = workflow! { <Worktree branch="w"><Sh run="echo TODO >a.txt" /><Merge /></Worktree> };
    project.fails(flow, "`pre-commit` hook").await;
}

#[tokio::test]
async fn with_keep_commits_one_that_a_hook_refuses_joins_the_next() {
    let project = Project::new().await;
    project.hook(".git/hooks/pre-commit", NO_TODO);
    let work = "for text in One TODO Three; do echo $text >a.txt; git commit -qnam $text; done";
    let flow =
        workflow! { <Worktree branch="w"><Sh run={work} /><Merge keep_commits /></Worktree> };
    project.completes(flow).await;
    assert_eq!(
        project.sh("git log -2 --format=%B; git show HEAD~:a.txt a.txt | head -1"),
        "Three\n\nTODO\n\nOne\n\nOne"
    );
    project.assert_tidy();
}

#[tokio::test]
async fn a_kill_during_a_hook_loses_nothing() {
    let project = Project::new().await;
    let [started, go] = ["started", "go"].map(|name| project.sandbox.path(name));
    let hook = format!("test -e {go:?} && exit; rm new; touch {started:?}; sleep 600");
    project.hook(".git/hooks/pre-commit", &hook);
    let flow = || {
        workflow! {
            <Worktree branch="w"><Sh run="touch new; git add .; git commit -qnm Work" /><Merge /></Worktree>
        }
    };
    tokio::select! {
        outcome = project.run(flow()) => panic!("the run ended before its kill: {outcome}"),
        () = eventually("the hook", || started.exists()) => {}
    }
    project.sh("touch ../go");
    project.completes(flow()).await;
    assert_eq!((project.log(), project.sh("ls new")), ("Start, Work".into(), "new".into()));
}

/// Stands for gpg, of which git needs a status line and a signature.
const SIGNER: &str = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2
    printf '%s\\n' '-----BEGIN PGP SIGNATURE-----' made-up '-----END PGP SIGNATURE-----'";

#[tokio::test]
async fn every_commit_that_reaches_the_users_branch_is_signed() {
    let project = Project::new().await;
    project.sandbox.fake("signer", SIGNER);
    project.sh("git config commit.gpgSign true; git config gpg.program \"$PWD/../bin/signer\"");
    project
        .completes(workflow! {
            <Sh run="touch one" /><Commit message="One" no_verify />
            <Worktree branch="w"><Sh run="touch two" /><Merge /></Worktree>
            <Worktree branch="kept">
                <Sh run="touch three; git add .; git commit -qm Three --no-gpg-sign; touch four" />
                <Merge keep_commits />
            </Worktree>
        })
        .await;
    assert_eq!(project.log(), "Start, One, Land w, Three, Land kept");
    assert_eq!(project.sh("git log --format=raw | grep -c ^gpgsig"), "4");
}

#[tokio::test]
async fn a_key_that_cannot_sign_is_a_fault_of_set_up() {
    let project = Project::new().await;
    project.sh("git config commit.gpgSign true; git config gpg.program false");
    let flow =
        workflow! { <Worktree branch="w"><Sh run="touch new" /><Try><Merge /></Try></Worktree> };
    project.fails(flow, "`commit.gpgSign` is set").await;
    assert_eq!(project.log(), "Start");
}
