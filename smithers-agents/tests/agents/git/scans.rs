//! Scans of directories that change under them, and after their index is lost.

use std::sync::atomic::{AtomicBool, Ordering};

use smithers_checkpoints::{ChangeKind, Reason, Store};

use super::*;

#[tokio::test]
async fn a_file_that_changes_while_it_is_read_fails_no_scan_and_is_right_once_it_rests() {
    let project = Project::new().await;
    let store = Store::temporary().unwrap();
    let files = store.work_tree(&project.sandbox.dir()).await.unwrap();
    let start = files.checkpoint().await.unwrap();

    let path = project.sandbox.dir().join("busy");
    let is_done = Arc::new(AtomicBool::new(false));
    let writer = std::thread::spawn({
        let (path, is_done) = (path.clone(), Arc::clone(&is_done));
        move || {
            for round in (1..=u8::MAX).cycle().take_while(|_| !is_done.load(Ordering::Relaxed)) {
                std::fs::write(&path, vec![round; 4096 * usize::from(round)]).unwrap();
            }
        }
    });
    let mut scans = Vec::new();
    for round in 0..20 {
        project.sh(&format!("echo {round} >a.txt"));
        scans.push(files.checkpoint().await);
    }
    is_done.store(true, Ordering::Relaxed);
    writer.join().unwrap();

    for (round, scan) in scans.into_iter().enumerate() {
        let scan = scan.unwrap();
        assert!(scan.left_out.iter().all(|it| it.path == "busy" && it.reason == Reason::Unstable));
        let quiet = store.diff(&start, &scan).await.unwrap().remove(0).new.unwrap();
        assert_eq!(store.read(&quiet).await.unwrap(), format!("{round}\n").as_bytes());
    }
    let end = files.checkpoint().await.unwrap();
    let busy = store.diff(&start, &end).await.unwrap().remove(1).new.unwrap();
    assert!(store.read(&busy).await.unwrap() == std::fs::read(path).unwrap());
}

#[tokio::test]
async fn a_file_that_came_to_be_ignored_does_not_look_deleted_after_the_index_is_lost() {
    let project = Project::new().await;
    let database = project.sandbox.write("db", "");
    let open =
        async || Store::beside(&database).unwrap().work_tree(&project.sandbox.dir()).await.unwrap();
    project.sh("echo 1 >draft");
    let files = open().await;
    files.checkpoint().await.unwrap();
    project.sh("echo draft >>.gitignore");
    let before = files.checkpoint().await.unwrap();

    project.sh("rm ../db-checkpoints/indexes/*; echo 2 >>draft");
    let files = open().await;
    files.continue_from(&before).await;
    let after = files.checkpoint().await.unwrap();
    let differences = files.store().diff(&before, &after).await.unwrap();
    assert_eq!(differences.iter().map(|it| it.kind()).collect::<Vec<_>>(), [ChangeKind::Changed]);
}

#[tokio::test]
async fn a_tracked_and_ignored_file_whose_folder_becomes_a_link_fails_no_scan() {
    let project = Project::new().await;
    project.sh("mkdir d; echo 1 >d/x.env; git add -f d/x.env; mv d e; ln -s e d");
    let files = Store::temporary().unwrap().work_tree(&project.sandbox.dir()).await.unwrap();
    assert!(files.checkpoint().await.unwrap().left_out.is_empty());
}

#[tokio::test]
async fn a_lock_that_a_dropped_scan_left_fails_no_later_one() {
    let project = Project::new().await;
    let store = Store::beside(&project.sandbox.write("db", "")).unwrap();
    let files = store.work_tree(&project.sandbox.dir()).await.unwrap();
    let before = files.checkpoint().await.unwrap();
    project.sh("rm a.txt; find ../db-checkpoints/scratch -name index -exec touch {}.lock ';'");
    let after = files.checkpoint().await.unwrap();
    assert_eq!(store.diff(&before, &after).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "slow"]
async fn after_any_changes_a_scan_holds_what_git_itself_lists() {
    const PATHS: [&str; 8] = ["a", "b", "d", "d/a", "d/e", "d/e/a", "out", "out/a"];
    const RULES: [&str; 4] = ["", "a", "out/", "e"];
    // The same commands every time, in an order that follows no pattern.
    let mut random = 7_u64;
    let mut pick = |count: usize| {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (random >> 33) as usize % count
    };
    let project = Project::new().await;
    let store = Store::temporary().unwrap();
    let files = store.work_tree(&project.sandbox.dir()).await.unwrap();
    let mut known = Vec::new();
    for round in 0..60 {
        let path = PATHS[pick(PATHS.len())];
        let script = match pick(8) {
            0..3 => format!("mkdir -p $(dirname {path}); echo {} >{path}", round % 10),
            3 => format!("rm -rf {path}"),
            4 => format!("rm -rf {path}; mkdir -p {path}"),
            5 => format!("mv {path} {}", PATHS[pick(PATHS.len())]),
            6 => format!("mv {path} ../moved{round} && ln -s \"$HOME/../moved{round}\" {path}"),
            _ => format!("echo '{}' >$(dirname {path})/.gitignore", RULES[pick(RULES.len())]),
        };
        // Some rounds wait until the files' times can be trusted, and some do not.
        project.sh(&format!("({script}) 2>/dev/null; sleep 0.0{}", round % 3 * 3));
        let scan = files.checkpoint().await.unwrap();

        // A file that one checkpoint has stays in the next, whatever the rules say then.
        let still_there =
            format!("for f in {}; do git update-index --add $f 2>/dev/null; done", known.join(" "));
        let tree = project.sh(&format!(
            "export GIT_INDEX_FILE=$HOME/index{round}; {still_there}; git add -A; git write-tree"
        ));
        assert_eq!(scan.tree, tree, "round {round}: {script}");
        known =
            store.paths(&scan).await.unwrap().iter().map(|it| it.display().to_string()).collect();
    }
}

#[tokio::test]
async fn an_edit_that_keeps_the_size_and_the_time_of_a_file_is_seen_within_the_same_second() {
    // Git is told of a few files in another way than of many.
    for count in [1, 40] {
        let project = Project::new().await;
        let store = Store::temporary().unwrap();
        let files = store.work_tree(&project.sandbox.dir()).await.unwrap();
        let mut last = files.checkpoint().await.unwrap();
        for round in 0..5 {
            project.sh(&format!(
                "for n in $(seq {count}); do echo {round} >./-$n; done; touch -t 202001010000 ./-*"
            ));
            let next = files.checkpoint().await.unwrap();
            assert_eq!(store.diff(&last, &next).await.unwrap().len(), count, "round {round}");
            last = next;
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_rename_to_another_case_is_seen_in_a_repository_that_came_from_a_system_that_ignores_it()
{
    let project = Project::new().await;
    project.sh("git config core.ignoreCase true");
    let store = Store::temporary().unwrap();
    let files = store.work_tree(&project.sandbox.dir()).await.unwrap();
    let before = files.checkpoint().await.unwrap();
    project.sh("mv a.txt A.txt");
    let differences = store.diff(&before, &files.checkpoint().await.unwrap()).await.unwrap();
    let kinds: Vec<_> = differences.iter().map(|it| it.kind()).collect();
    assert_eq!(kinds, [ChangeKind::Added, ChangeKind::Deleted]);
}

#[tokio::test]
async fn every_write_that_a_checkpoint_would_hold_is_noticed_without_one() {
    let project = Project::new().await;
    project.sh("mkdir -p d/e x.env y.env; touch d/e/a d/b x.env/a y.env/a; git add -f y.env/a");
    let files = Store::temporary().unwrap().work_tree(&project.sandbox.dir()).await.unwrap();
    files.checkpoint().await.unwrap();
    project.sh("mkdir new; touch new/a");
    let cases = [
        ("echo 1 >x.env/a; git tag t", false),
        ("echo 1 >d/e/a; touch -t 202001010000 d/e/a", true),
        ("mv d/e d/f", true),
        ("rm d/b", true),
        ("echo 1 >new/a", true),
        ("rm y.env/a", true),
    ];
    for (script, is_noticed) in cases {
        // A write from just before the time counts as well.
        project.sh("sleep 0.1");
        let time = std::time::SystemTime::now();
        project.sh(script);
        assert_eq!(files.may_have_changed_since(time).await, is_noticed, "{script}");
    }
}

#[tokio::test]
async fn a_scan_follows_head_whether_or_not_its_branch_is_packed() {
    let project = Project::new().await;
    let files = Store::temporary().unwrap().work_tree(&project.sandbox.dir()).await.unwrap();
    let commit = "git commit -q --allow-empty -m next";
    let pack = "git pack-refs --all";
    for script in ["git branch mai; git branch main2", commit, pack, commit, "git switch -q mai"] {
        project.sh(script);
        let scan = files.checkpoint().await.unwrap();
        let found = format!("{}\n{}", scan.head.unwrap(), scan.branch.unwrap());
        assert_eq!(found, project.sh("git rev-parse HEAD --symbolic-full-name HEAD"), "{script}");
    }
}
