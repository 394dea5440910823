//! `<Worktree>`, `<Commit>` and the fingerprint.

use serde_json::json;
use smithers::{Task, Wait, create_signal, workflow};
use smithers_agents::git::{Commit, Merge, Worktree};
use smithers_agents::{Agent, ClaudeCode, use_dir};
use smithers_testkit::{MockApi, Response};

use super::{Project, Sh};

#[tokio::test]
async fn work_that_has_not_landed_is_kept_named_and_taken_up_again() {
    let project = Project::new().await;
    project
        .completes(workflow! {
            <Worktree branch="untouched"><Sh run="true" /></Worktree>
            <Worktree branch="loose"><Sh run="echo x >new.txt; git add -A; git reset -q" /></Worktree>
            <Worktree branch="committed"><Sh run="echo x >a.txt" /><Commit message="X" /></Worktree>
            <Worktree branch="later"><Sh run="echo 1 >later.txt" /></Worktree>
            <Worktree branch="later"><Sh run="echo 2 >>later.txt" /><Merge /></Worktree>
        })
        .await;
    assert_eq!(project.sh("git clean -ffdxq; cat later.txt"), "1\n2");
    assert_eq!(project.sh("git branch --format='%(refname:short)'"), "committed\nloose\nmain");
    assert!(project.worktree("loose").join("new.txt").exists());
    let kept = [
        format!(
            "kept `loose` in `{}`: its work has not landed",
            project.worktree("loose").display()
        ),
        "kept the branch `committed`, whose commits have not landed".to_owned(),
    ];
    assert_eq!(*project.summary.lock(), kept);
}

#[tokio::test]
async fn the_default_base_and_target_survive_a_switch_of_branch() {
    let project = Project::new().await;
    let flow = |gate: &'static str| {
        workflow! {
            <Worktree branch="one"><Sh run="echo 1 >1.txt" /><Sh run={gate} /><Merge /></Worktree>
            <Worktree branch="two"><Sh run="cp 1.txt 2.txt" /><Merge /></Worktree>
        }
    };
    project.fails(flow("false"), "code 1").await;
    project.sh("git switch -qc other");
    project.completes(flow("true")).await;
    assert_eq!(project.log(), "Start, Land one, Land two");
    assert_eq!(project.sh("git log --format=%s; git status --porcelain"), "Start");
}

#[tokio::test]
async fn a_worktree_that_vanished_is_not_replaced_by_an_empty_one() {
    let project = Project::new().await;
    let flow = || workflow! { <Worktree branch="w"><Sh run="echo 1 >1.txt" /><Fail /></Worktree> };
    project.fails(flow(), "was reached").await;
    std::fs::remove_dir_all(project.worktree("w")).unwrap();
    project.fails(flow(), "is gone, with what finished steps did").await;
    let fresh = workflow! { <Worktree branch="w"><Sh run="true" /></Worktree> };
    assert_eq!(project.run_as("second", fresh).await.to_string(), "completed");
    project.assert_tidy();
}

#[tokio::test]
async fn a_branch_that_is_taken_is_refused() {
    let project = Project::new().await;
    project.sh("git branch mine");
    project
        .fails(workflow! { <Worktree branch="mine"><Merge /></Worktree> }, "already exists")
        .await;
    assert_eq!(project.sh("git branch --format='%(refname:short)'"), "main\nmine");

    let project = Project::new().await;
    let (inside, tried) = (create_signal(false), create_signal(false));
    let flow = workflow! {
        <Parallel>
            <Worktree branch="w">inside.set(true); <Wait until={tried} /></Worktree>
            <smithers::Orchestration on_error={|_| tried.set(true)}>
                <Wait until={inside} />
                <Worktree branch="w"><Sh run="true" /></Worktree>
            </smithers::Orchestration>
        </Parallel>
    };
    project.fails(flow, "another `<Worktree>` is working on `w`").await;
}

#[tokio::test]
async fn text_from_an_agent_stays_text() {
    let project = Project::new().await;
    for (index, name) in
        ["--force", "../x", "a b", "", "HEAD", "@{-1}", "a\nb", "a\0b"].into_iter().enumerate()
    {
        let flow = workflow! { <Worktree branch={name}><Merge /></Worktree> };
        let outcome = project.run_as(&format!("branch {index}"), flow).await.to_string();
        assert!(outcome.contains("cannot name a branch"), "{outcome}");
    }
    project
        .fails(workflow! { <Worktree branch="w" base="--all"><Merge /></Worktree> }, "is no branch")
        .await;
    let flow = workflow! {
        for name in ["$(touch${IFS}x)", "t/--force", "`id`;é/\"q\""] {
            <Worktree branch={name}>
                <Sh run="echo x >>./--hard; echo x >>':(glob)*'" />
                <Merge message={format!("--amend {name}")} />
            </Worktree>
        }
    };
    assert_eq!(project.run_as("odd", flow).await.to_string(), "completed");
    assert_eq!(
        project.log(),
        "Start, --amend $(touch${IFS}x), --amend t/--force, --amend `id`;é/\"q\""
    );
    project.assert_tidy();
}

#[tokio::test]
async fn each_missing_precondition_has_its_remedy() {
    for (damage, remedy) in [
        ("rm -rf .git", "run `git init`"),
        ("git switch -q --orphan new", "has no commits yet"),
        ("git config user.name ''", "git config user.name"),
        ("git switch -q --detach", "name one to land on with `into`"),
    ] {
        let project = Project::new().await;
        project.sh(damage);
        project.fails(workflow! { <Worktree branch="w"><Merge /></Worktree> }, remedy).await;
    }
    Project::new().await.fails(workflow! { <Merge /> }, "put it inside a `<Worktree>`").await;
    let flow = workflow! { <Worktree branch="w"><Merge into="nowhere" /></Worktree> };
    Project::new().await.fails(flow, "no local branch `nowhere`").await;
    let flow =
        workflow! { <Worktree branch="w"><Sh run="git init -q inner" /><Merge /></Worktree> };
    Project::new().await.fails(flow, "nested repository \"inner/\"").await;
}

#[tokio::test]
async fn commit_takes_everything_or_says_that_there_was_nothing() {
    let project = Project::new().await;
    project.sh("git checkout -q --orphan new");
    let ids = create_signal(Vec::new());
    project
        .completes(workflow! {
            for change in ["true", "rm a.txt; echo c >c.txt", "echo secret >x.env"] {
                <Sh run={change} />
                <Commit message={change} all on_finished={|id| ids.update(|ids| ids.push(id))} />
            }
        })
        .await;
    let [first, second] =
        ["HEAD~", "HEAD"].map(|name| Some(project.sh(&format!("git rev-parse {name}"))));
    assert_eq!(ids.get(), [first, second, None]);
    assert_eq!(project.sh("git ls-files; git status --porcelain"), ".gitignore\nb.txt\nc.txt");
}

#[tokio::test]
async fn a_run_in_a_subfolder_works_in_that_subfolder_of_the_worktree() {
    let project = Project::new().await;
    project.sh("mkdir app");
    let flow = workflow! { <Worktree branch="w"><Sh run="touch made" /><Merge check="test -e made" /></Worktree> };
    project.runner(&project.sandbox.path("project/app"), "first").run(flow).await.unwrap();
    assert_eq!(project.sh("git ls-files app"), "app/made");
}

#[tokio::test]
async fn only_a_change_to_the_loops_own_files_is_progress() {
    for (change, iterations) in
        [("echo x >>new.txt", 4), ("git commit -qm x --allow-empty", 4), ("echo x >>x.env", 2)]
    {
        let project = Project::new().await;
        let runner = project.runner(&project.sandbox.dir(), "first");
        let flow = workflow! {
            <Worktree branch="w">
                <Ralph max_iterations=4 stall_after=1 allow_limit><Sh run={change} /></Ralph>
                <Sh run="git diff --cached --quiet" />
            </Worktree>
        };
        let ran = runner.run(flow).await.unwrap().iterations;
        assert!(if iterations == 4 { ran == 4 } else { ran <= iterations }, "{change}: {ran}");
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn claude_code_may_write_in_a_worktree_in_the_default_place() {
    let project = Project::new().await;
    project.sh("git config smithers.worktrees ../home/.local/share/smithers/worktrees");
    let sandbox = &project.sandbox;
    let work = async || {
        let write = json!({"file_path": use_dir().join("made.txt"), "content": "x"});
        let api = MockApi::start([Response::tool("Write", write), Response::text("Done.")]);
        let mut request = crate::request_in(sandbox, sandbox.claude_env(&api), "Work.");
        request.settings.dir = Some(use_dir());
        ClaudeCode.run(&request, &Default::default(), &mut Vec::new()).await.result?;
        anyhow::Ok(())
    };
    project.completes(workflow! { <Worktree branch="w"><Task run={async || work().await} /><Merge /></Worktree> }).await;
    assert_eq!(project.sh("cat made.txt"), "x");
}
