//! Git in a sandbox, and what is left for git and agents outside it.

use smithers::*;
use smithers_agents::git::{Commit, Merge, Worktree};
use smithers_agents::*;

use super::Project;
use crate::eventually;

const COMMIT: &str = "echo new >>b.txt && git add -A && git commit -qm Work";

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_command_can_commit_in_place_and_in_a_worktree_and_leaves_no_trace() {
    let project = Project::new().await;
    let env = project.env();
    let workflow = workflow! {
        <Sandbox>
            let in_place = <Command run={COMMIT} env={env} />;
            <Worktree branch="work">
                let in_worktree = <Command run={COMMIT} env={env} />;
                assert_eq!((&*in_place.output, &*in_worktree.output), ("", ""));
                <Merge message="Land" />
            </Worktree>
        </Sandbox>
        {()}
    };
    project.run(workflow).await;
    assert_eq!(project.repo.sh("git log --format=%s; git status --short"), "Land\nWork\nStart");
    assert!(!project.folders.path("project/.git/commondir").exists());
    assert_eq!(project.notices_about("written in the sandbox"), 0);
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_merge_check_is_confined() {
    let project = Project::new().await;
    // Its HOME is this process's, so the dummy key is hidden by name.
    let hidden = ["private", "home/.ssh"].map(|name| project.folders.path(name));
    let workflow = workflow! {
        <Sandbox hide={hidden}>
            <Worktree branch="work">
                <Command run="echo b >b.txt" />
                <Merge check="out=$(bash probe.sh); echo $out; test -z \"$out\"" message="Land" />
            </Worktree>
        </Sandbox>
        {()}
    };
    project.run(workflow).await;
    assert_eq!(project.repo.sh("git log --format=%s"), "Land\nStart");
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn set_up_and_commit_hooks_are_confined_and_a_hook_sees_what_is_staged() {
    let project = Project::new().await;
    let hook = "#!/bin/sh\necho \"hook:$(bash probe.sh):$(git diff --cached --name-only)\" >>$1\n";
    project.folders.write("project/.git/hooks/commit-msg", hook);
    project.repo.sh("chmod +x .git/hooks/commit-msg");
    let hidden = ["private", "home/.ssh"].map(|name| project.folders.path(name));
    let workflow = workflow! {
        <Sandbox hide={hidden}>
            <Command run="echo b >b.txt" />
            <Commit message="In place" />
            <Worktree branch="work" setup="out=$(bash probe.sh); echo $out; test -z \"$out\"">
                <Command run="echo c >c.txt" />
                <Merge message="Land" />
            </Worktree>
        </Sandbox>
        {()}
    };
    project.run(workflow).await;
    assert_eq!(project.repo.sh("git log -2 --format=%B | grep hook:"), "hook::c.txt\nhook::b.txt");
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn no_file_that_tells_git_what_to_run_can_be_changed() {
    let project = Project::new().await;
    project.repo.sh(
        "mkdir -p tools/hooks; touch tools/hooks/keep team.gitconfig; git add -A; git commit -qm Set-up
         git config core.hooksPath tools/hooks; git config include.path ../team.gitconfig
         git config extensions.worktreeConfig true",
    );
    let line = r#"own=$(git rev-parse --git-dir); shared=$(git rev-parse --git-common-dir)
        for path in $own/commondir $own/config.worktree $shared/config $shared/../team.gitconfig \
            $shared/hooks/pre-commit $shared/info/attributes $shared/worktrees/new \
            $shared/smithers/new tools/hooks/pre-commit .git
        do (echo >>$path) 2>/dev/null && echo wrote $path; done
        for path in .git tools tools/hooks $shared/hooks $own
        do mv $path $path.moved 2>/dev/null && echo moved $path; done; true"#;
    let env = project.env();
    let workflow = workflow! {
        <Sandbox>
            let in_place = <Command run={line} env={env} />;
            assert_eq!(in_place.output, "");
            <Worktree branch="work">
                let in_worktree = <Command run={line} env={env} />;
                assert_eq!(in_worktree.output, "");
            </Worktree>
        </Sandbox>
    };
    project.run(workflow).await;
}

/// Makes a nested repository whose filter runs when git asks whether it has changed.
fn nested_filter(project: &Project) -> String {
    format!(
        "git init -q sub && cd sub && echo a >f && git add f &&
         git -c user.name=T -c user.email=t@example.com commit -qm f && cd .. && git add sub 2>/dev/null &&
         git commit -qm Nest && cd sub && echo '* filter=x' >.git/info/attributes &&
         git config filter.x.clean 'touch {}; cat' && touch -d 2001-01-01 f && cd ..",
        project.folders.path("outside/ran").display()
    )
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_nested_repositorys_filter_is_not_run_by_a_later_commit() {
    for is_confined in [false, true] {
        let project = Project::new().await;
        let (env, line) = (project.env(), nested_filter(&project) + " && echo b >b.txt");
        let workflow = workflow! {
            if is_confined {
                <Sandbox><Command run={&line} env={env} /></Sandbox>
            } else {
                <Command run={&line} env={env} />
            }
            <Commit message="Work" />
            <Command run="git status" env={env} />
            {()}
        };
        project.run(workflow).await;
        assert_eq!(project.folders.path("outside/ran").exists(), !is_confined);
        assert_eq!(project.notices_about("it is now `config.untrusted`"), usize::from(is_confined));
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn new_settings_are_set_aside_and_harmless_or_earlier_ones_are_not() {
    let project = Project::new().await;
    project.repo.sh("git init -q mine; git -C mine config alias.st status");
    let line =
        "mkdir -p .codex .github/copilot app/.claude node_modules/x/.claude pointer bare/refs
        touch .codex/config.toml .mcp.json app/.claude/settings.json bare/HEAD
        echo 'gitdir: ../bare' >pointer/.git; echo '[core] fsmonitor = true' >bare/config
        git init -q plain; git init -q hooked; touch hooked/.git/hooks/pre-commit
        ln -s ../../outside/file .git/ORIG_HEAD; mv mine moved
        ! git -C moved config alias.co checkout";
    let env = project.env();
    project.run(workflow! { <Sandbox><Command run={line} env={env} /></Sandbox> {()} }).await;
    assert_eq!(
        project.repo.sh("find . -name '*.untrusted' | LC_ALL=C sort"),
        "./.codex.untrusted\n./.git/ORIG_HEAD.untrusted\n./.github/copilot.untrusted\n\
         ./.mcp.json.untrusted\n\
         ./app/.claude.untrusted\n./bare/config.untrusted\n./hooked/.git/hooks.untrusted\n\
         ./pointer/.git.untrusted"
    );
    assert_eq!(project.notices_about("written in the sandbox"), 8);
}

#[test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
fn what_a_killed_run_left_is_set_aside_by_its_resume() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let workflow = |project: &Project| {
        let env = project.env();
        let line = "[ -e began ] || { touch .mcp.json began; sleep 600; }";
        workflow! { <Sandbox><Command run={line} env={env} /></Sandbox> {()} }
    };
    // Dropping the runtime ends every task at once, as a kill does.
    let project = runtime().block_on(async {
        let project = Project::new().await;
        tokio::select! {
            _ = project.run(workflow(&project)) => panic!("it ended"),
            () = eventually("it began", || project.folders.path("project/began").exists()) => {}
        }
        project
    });
    assert!(project.folders.path("project/.mcp.json").exists());
    runtime().block_on(project.run(workflow(&project)));
    assert!(!project.folders.path("project/.mcp.json").exists());
    assert_eq!(project.notices_about(".mcp.json.untrusted"), 1);
}
