//! Telling what an earlier run has done from what only looks like it.

use super::{Project, approves, writes};

/// Runs the plan in `file`, whose one item must be done and not passed over.
#[track_caller]
fn does_item(project: &Project, file: &str, output: &str) {
    project.sandbox.write(file, "- [ ] Add tests\n");
    let plan = ["plan", &format!("../{file}"), "--check=true"];
    project.run(&plan, &[writes("", output, output), approves()]).exits(0).paid(2);
}

#[test]
fn the_same_words_in_another_plan_are_another_item() {
    let project = Project::new("touch notes");
    does_item(&project, "cart.md", "cart");
    project.sh("git merge smithers/cart");
    does_item(&project, "tax.md", "tax");
}

#[test]
fn a_renamed_plan_that_goes_on_with_its_branch_pays_for_nothing_again() {
    let project = Project::new("touch notes");
    does_item(&project, "TODO.md", "first");
    project.sh("mv ../TODO.md ../later.md");
    let plan = ["plan", "../later.md", "--check=true", "--into=smithers/todo"];
    project.run(&plan, &[]).exits(0).says("landed in an earlier run").paid(0);
}

#[test]
#[ignore = "slow"]
fn an_item_is_done_again_if_its_merge_or_its_copy_was_reverted() {
    for (takes, reverts) in [
        ("git merge --no-ff --no-edit smithers/todo", "git revert --no-edit -m 1 HEAD"),
        ("git cherry-pick -x smithers/todo", "git revert --no-edit HEAD"),
    ] {
        let project = Project::new("touch notes");
        does_item(&project, "TODO.md", "first");
        project.sh(&format!("{takes}; git branch -D smithers/todo"));

        project.sh("echo edited >first; git commit -am Edit");
        project.run(&["plan", "../TODO.md", "--check=true"], &[]).exits(0).paid(0);

        project.sh(&format!("git reset --hard HEAD^; {reverts}"));
        does_item(&project, "TODO.md", "second");
    }
}
