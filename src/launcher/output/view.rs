//! The live view: the tree of open work, the totals, and the answer that is being typed.

use std::collections::HashSet;

use smithers_db::display::JOINT;
use smithers_db::{Millis, display, now};

use super::board::{Board, OpenStep, OpenWait};
use super::lines::one_line;
use super::style::{Colour, Style};

const TREE_ROWS: usize = 16;
/// The rows beside the tree: a gap, what was left out, two of totals, two of a prompt, and one of
/// the log.
const OTHER_ROWS: usize = 7;
/// From this width there is room for each step's spend beside what it is doing.
const WIDE: usize = 100;

/// The rows to draw, none wider than `columns`. The last is the cursor's.
pub fn frame(board: &Board, columns: usize, rows: usize, style: Style) -> Vec<String> {
    if board.is_closed || board.execution.is_empty() {
        return Vec::new();
    }
    let height = rows.saturating_sub(OTHER_ROWS).min(TREE_ROWS);
    let waiting: HashSet<_> = board.waits.values().map(|wait| &*wait.path).collect();
    let running = || board.steps.values().filter(|step| !waiting.contains(&*step.path));
    let (waits, steps) = (board.waits.len(), running().count());

    // Questions come first, then enough other waits to show a reason, then steps, oldest first.
    let (questions, pauses): (Vec<_>, Vec<_>) =
        board.waits.values().partition(|wait| wait.waiting.question.is_some());
    let (questions, more_questions) = questions.split_at(questions.len().min(height / 2));
    let (pauses, more_pauses) = pauses.split_at(pauses.len().min(2));
    let leaf = |wait| Leaf::waiting(wait, board);
    let mut leaves: Vec<_> = (questions.iter().chain(pauses).copied().map(leaf))
        .chain(running().map(|step| Leaf::running(step, board, columns >= WIDE)))
        .chain(more_questions.iter().chain(more_pauses).copied().map(leaf))
        .take(height)
        .collect();

    let mut tree = Tree { rows: Vec::new(), columns, style };
    while !leaves.is_empty() {
        tree.branch(&leaves.iter().collect::<Vec<_>>(), 0, 0);
        if tree.rows.len() <= height {
            break;
        }
        tree.rows.clear();
        leaves.pop();
    }
    let mut frame = vec![String::new()];
    frame.extend(tree.rows);
    if let more @ 1.. = waits + steps - leaves.len() {
        frame.push(style.paint(Colour::Dim, display::cut(&format!("… and {more} more"), columns)));
    }
    let totals = totals(board, steps, waits, columns);
    frame.extend(totals.iter().map(|row| style.paint(Colour::Bold, display::cut(row, columns))));
    match &board.prompt {
        Some(prompt) => frame.extend(prompt.rows(columns)),
        None => frame.push(String::new()),
    }
    frame
}

/// One row, or two in a narrow terminal.
fn totals(board: &Board, running: usize, waiting: usize, columns: usize) -> Vec<String> {
    let (mut parts, spend) = (vec![seconds(board.elapsed())], board.spend());
    if spend.calls > 0 {
        let cost = display::cost(&spend);
        parts.push(if spend.unpriced_calls == spend.calls { format!("cost {cost}") } else { cost });
        parts.push(format!("{} tokens", display::tokens(spend.tokens())));
    }
    let counts = [
        (running as u64, "running"),
        (waiting as u64, "waiting"),
        (board.failed, "failed"),
        (board.done, "done"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
    let whole = [&parts[..], &counts[..]].concat().join(" · ");
    if display::width(&whole) <= columns {
        vec![whole]
    } else {
        vec![counts.join(" · "), parts.join(" · ")]
    }
}

/// In whole seconds, so that the view is still between them.
fn seconds(length: Millis) -> String {
    if length < 10_000 { format!("{}s", length / 1000) } else { display::duration(length) }
}

/// A running step or a wait.
struct Leaf<'b> {
    labels: Vec<Label<'b>>,
    mark: (Colour, char),
    status: String,
}

/// One level of the tree.
struct Label<'b> {
    /// The path up to here.
    path: &'b str,
    text: String,
}

impl<'b> Leaf<'b> {
    fn running(step: &'b OpenStep, board: &Board, shows_spend: bool) -> Self {
        let mut status = vec![seconds(step.began.elapsed().as_millis() as Millis)];
        let usage = step.usage.filter(|_| shows_spend || step.activity.is_empty());
        status.extend(usage.map(|usage| match usage.cost_usd {
            Some(cost) => display::dollars(Some(cost)),
            None => format!("{} tokens", display::tokens(usage.tokens())),
        }));
        status.extend(Some(step.activity.clone()).filter(|activity| !activity.is_empty()));
        let labels = labels(&step.path, board);
        Self { labels, mark: (Colour::Cyan, '●'), status: status.join(" · ") }
    }

    fn waiting(wait: &'b OpenWait, board: &Board) -> Self {
        let mark = if wait.waiting.question.is_some() { '?' } else { '○' };
        let (labels, status) = (labels(&wait.path, board), display::waiting(&wait.waiting, now()));
        Self { labels, mark: (Colour::Yellow, mark), status }
    }
}

/// The levels of `path`, without its regions and with each iteration joined to its loop.
fn labels<'b>(path: &'b str, board: &Board) -> Vec<Label<'b>> {
    let mut labels: Vec<Label> = Vec::new();
    let (mut start, mut depth) = (0, 0_usize);
    for (end, character) in path.char_indices().chain([(path.len(), '/')]) {
        match character {
            '[' | '(' => depth += 1,
            ']' | ')' => depth = depth.saturating_sub(1),
            // Keys and names may hold slashes of their own.
            '/' if depth == 0 || end == path.len() => {
                let label = &path[std::mem::replace(&mut start, end + 1)..end];
                let is_region = matches!(label.split('~').next(), Some("if" | "match" | "for"));
                let round = labels.last_mut().filter(|_| label.starts_with('#'));
                match round.and_then(|above| Some((board.loops.get(above.path)?, above))) {
                    Some(((round, limit), above)) => above.text += &format!(" {round}/{limit}"),
                    None if is_region && end < path.len() => {}
                    None => labels.push(Label { path: &path[..end], text: one_line(label) }),
                }
            }
            _ => {}
        }
    }
    labels
}

struct Tree {
    rows: Vec<String>,
    columns: usize,
    style: Style,
}

impl Tree {
    /// Draws `leaves`, whose first `depth` labels are already drawn above.
    fn branch(&mut self, leaves: &[&Leaf], depth: usize, indent: usize) {
        let mut rest = leaves.to_vec();
        while let Some(&first) = rest.first() {
            let shares = |leaf: &Leaf, level: usize| {
                let above = |leaf: &Leaf| level + 1 < leaf.labels.len();
                above(first) && above(leaf) && leaf.labels[level].path == first.labels[level].path
            };
            let (group, others): (Vec<_>, Vec<_>) =
                rest[1..].iter().partition(|l| shares(l, depth));
            rest = others;
            if group.is_empty() {
                self.leaf(first, depth, indent);
                continue;
            }
            let common = (depth..).take_while(|&level| group.iter().all(|l| shares(l, level)));
            let below = depth + common.count();
            self.heading(&first.labels[depth..below], indent);
            self.branch(&[vec![first], group].concat(), below, indent + 2);
        }
    }

    fn heading(&mut self, labels: &[Label], indent: usize) {
        let text = fitted(labels, self.columns.saturating_sub(indent));
        self.rows.push(format!("{:indent$}{text}", ""));
    }

    fn leaf(&mut self, leaf: &Leaf, depth: usize, mut indent: usize) {
        let mut labels = &leaf.labels[depth..];
        // A long way down gets a row of its own, to leave room for what the step is doing.
        if let [above @ .., last] = labels
            && !above.is_empty()
            && indent + display::width(&joined(labels)) > self.columns / 2
        {
            self.heading(above, indent);
            (labels, indent) = (std::slice::from_ref(last), indent + 2);
        }
        let room = self.columns.saturating_sub(indent + 2);
        let name = fitted(labels, room * 2 / 3);
        let status = display::line(&leaf.status, room.saturating_sub(display::width(&name) + 2));
        let (mark, status) =
            (self.style.paint(leaf.mark.0, leaf.mark.1), self.style.paint(Colour::Dim, status));
        self.rows.push(format!("{:indent$}{mark} {name}  {status}", ""));
    }
}

fn joined(labels: &[Label]) -> String {
    labels.iter().map(|label| &*label.text).collect::<Vec<_>>().join(JOINT)
}

/// Leaves out plain containers first: keys and names say which item it is, and the last label
/// which step or iteration.
fn fitted(labels: &[Label], columns: usize) -> String {
    let mut texts: Vec<_> = labels.iter().map(|label| &*label.text).collect();
    while display::width(&texts.join(JOINT)) > columns
        && let Some((_, above)) = texts.split_last()
        && let Some(plain) = above.iter().position(|text| !display::is_landmark(text))
    {
        texts.remove(plain);
    }
    display::cut_start(&texts.join(JOINT), columns).into_owned()
}

#[test]
fn a_narrow_heading_keeps_the_key() {
    let labels = labels("Orchestration/Parallel/for/[docs]/Worktree/Deliver", &Board::new(None));
    assert_eq!(fitted(&labels, 30), "[docs] › Worktree › Deliver");
    assert_eq!(fitted(&labels, 20), "[docs] › Deliver");
}
