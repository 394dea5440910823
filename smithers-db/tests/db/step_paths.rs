use smithers_db::engine::{Label, LabelKind, StepPath};

fn labels(path: &str) -> Vec<&str> {
    StepPath::new(path).segments().map(|segment| segment.text).collect()
}

#[test]
fn labels_come_back_from_the_path_that_they_make() {
    let written = [
        Label::new(LabelKind::Element { tag: "Parallel", name: None }),
        Label { kind: LabelKind::Region("for"), repeat: Some(2) },
        Label { kind: LabelKind::Item("app/[id]/page~1"), repeat: Some(3) },
        Label::new(LabelKind::Iteration(12)),
        Label::new(LabelKind::Element { tag: "Command", name: Some("lint (a/b)") }),
    ];
    let path = StepPath::from_labels(written.map(|label| label.to_string()));
    assert_eq!(path, "Parallel/for~2/[app/[id]/page~1]~3/#12/Command(lint (a/b))");
    let read: Vec<_> = StepPath::new(&path).segments().map(|segment| segment.label()).collect();
    assert_eq!(read, written);
}

#[test]
fn the_root_adds_nothing_to_a_path() {
    assert_eq!(StepPath::new("").join("Task"), "Task");
    assert_eq!(StepPath::new("Ralph").join("#1"), "Ralph/#1");
    assert_eq!(StepPath::from_labels(["", "Ralph", "", "#1"]), "Ralph/#1");
    assert!(labels("").is_empty());
}

#[test]
fn an_unmatched_bracket_in_a_name_does_not_swallow_the_rest() {
    assert_eq!(labels("Phase(a (b)/if/Task(c/d)"), ["Phase(a (b)", "if", "Task(c/d)"]);
    assert_eq!(labels("[:)]/Task(c/d)"), ["[:)]", "Task(c/d)"]);
}

#[test]
fn a_step_is_named_by_its_path_the_end_of_it_its_name_or_its_abbreviation() {
    let path = StepPath::new("Ralph/#2/Claude(a/b)~2");
    for query in ["Ralph/#2/Claude(a/b)~2", "#2/Claude(a/b)~2", "a/b", "#2 › Claude(a/b)~2"] {
        assert!(path.matches(query), "{query}");
    }
    for query in ["Ralph", "2/Claude(a/b)~2", "Claude(a/b)", "b", "#1 › Claude(a/b)~2"] {
        assert!(!path.matches(query), "{query}");
    }
}

#[test]
fn an_abbreviation_keeps_keys_iterations_and_names() {
    let path = StepPath::new("Parallel/for/[src/a/b.rs]/Worktree/Ralph/#2/if/Claude(review)");
    assert_eq!(path.abbreviate(), ("[src/a/b.rs] › #2 › ".into(), "Claude(review)"));
    let path = StepPath::new("if/Command(src/a.rs)");
    assert_eq!(path.abbreviate(), (String::new(), "Command(src/a.rs)"));
}
