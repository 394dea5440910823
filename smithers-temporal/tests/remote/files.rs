//! What travels to a worker, and what comes back.

use smithers::prelude::*;

use crate::cluster::{Away, Cluster, until};

const STATE: &str =
    "git status --porcelain --branch; git log --format='%s %an'; git ls-files --stage";

#[tokio::test]
#[ignore = "needs the Temporal server: run .ci/check-temporal"]
async fn a_worker_sees_the_work_tree_as_it_is_and_leaves_it_as_a_local_step_would() {
    let setup = "echo ignored >.gitignore; mkdir sub; touch gone tool edited staged sub/file";
    let dirty =
        "echo 1 >edited; echo 2 >staged; git add staged; echo 3 >untracked; echo mine >ignored";
    let change = r"set -e; test $(basename $PWD) = sub; cd ..; rm gone; chmod +x tool; ln -s tool link
        git add tool link; git commit -qm 'By the step'; printf '\377\0' >'sub/bin ary'
        rm -r edited; mkdir edited; touch edited/now; echo untracked >>.gitignore";
    let (cluster, twin) = (Cluster::new(setup, 1), Cluster::without_server(setup));
    let before = cluster.repo.sh(&format!("{dirty}; {STATE}"));
    let (address, seen) = (cluster.address.clone(), create_signal(String::new()));
    let run = cluster.runner().run(workflow! {
        <Away address={address}>
            <Command run={STATE} on_finished={|ran| seen.set(ran.output)} />
            <Command run="test ! -e ignored && echo theirs >ignored" />
            <Command run={change} dir="sub" />
        </Away>
    });
    run.await.unwrap();
    assert_eq!(seen.get().trim_end(), before);
    twin.repo.sh(&format!("{dirty}; cd sub; {change}"));
    let after = format!("{STATE}; cat ignored untracked; od sub/bin*; readlink link; test -x tool");
    assert_eq!(cluster.repo.sh(&after), twin.repo.sh(&after));
    cluster.assert_no_refs_are_left();
}

#[tokio::test]
#[ignore = "needs the Temporal server: run .ci/check-temporal"]
async fn a_merge_in_progress_can_be_finished_on_a_worker() {
    let cluster = Cluster::new("echo base >file", 1);
    cluster
        .repo
        .sh("git checkout -qb side; echo side >file; git commit -qam Side; git checkout -q main
         echo main >file; git commit -qam Main; ! git merge side");
    let address = cluster.address.clone();
    let run = cluster.runner().run(workflow! {
        <Away address={address}><Command run="touch other" /></Away>
        <Command run="git status --porcelain | grep 'UU file'" />
        <Away address={address}>
            <Command run="git checkout --theirs file && git add -A && git commit -qm Merged" />
            <Command run="git checkout -qb next && git commit -q --allow-empty -m Next" />
        </Away>
    });
    run.await.unwrap();
    let state = "test ! -e .git/MERGE_HEAD && cat file; git status -sb; git show -s --format=%s main main^2 HEAD";
    assert_eq!(cluster.repo.sh(state), "side\n## next\nMerged\nSide\nNext");
}

#[tokio::test]
#[ignore = "needs the Temporal server: run .ci/check-temporal"]
async fn parallel_steps_in_one_directory_are_combined_or_refused() {
    let cluster = Cluster::new("seq 9 >file", 1);
    let address = cluster.address.clone();
    let edit = |line: u32, text: &str| {
        format!("echo >>$MARKS/began; await go; sed '{line}s/.*/{text}/' file >new; mv new file")
    };
    let run = cluster.runner().run(workflow! {
        <Away address={address}>
            <Parallel keep_going>
                <Command run={edit(1, "first")} />
                <Command run={edit(9, "red")} />
                <Command run={edit(9, "blue")} />
            </Parallel>
        </Away>
    });
    let (ran, ()) = tokio::join!(run, async {
        until("all have begun", || cluster.marks("began").len() == 3).await;
        cluster.mark("go");
    });
    let error = ran.unwrap_err().to_string();
    assert!(error.contains(r#"conflict with others made meanwhile to "file""#), "{error}");
    let kept = error.split("in commit ").nth(1).unwrap().split_whitespace().next().unwrap();
    let lines =
        format!("sed -n 1p file; (sed -n 9p file; git show {kept}:file | sed -n 9p) | sort");
    assert_eq!(cluster.repo.sh(&lines), "first\nblue\nred");
    cluster.assert_no_refs_are_left();
}

#[tokio::test]
#[ignore = "needs the Temporal server: run .ci/check-temporal"]
async fn a_file_that_only_the_engine_ignores_is_not_overwritten() {
    let cluster = Cluster::new("touch file", 1);
    cluster.repo.sh("echo private >>.git/info/exclude; echo mine >private");
    let address = cluster.address.clone();
    let run = workflow! { <Away address={address}><Command run="echo theirs >private" /></Away> };
    let error = cluster.runner().run(run).await.unwrap_err().to_string();
    assert!(error.contains(r#""private""#), "{error}");
    assert_eq!(cluster.repo.sh("cat private"), "mine");
}
