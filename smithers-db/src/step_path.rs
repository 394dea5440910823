//! A step's path, such as `Parallel/for/[src/a.rs]/Ralph/#2/Claude(review)~2`.
//!
//! A path is the labels from below the root down to a node, joined with `/`. It is stored and
//! printed as that text. Keys and names are not escaped, so they may hold slashes of their own.

use std::fmt;

const SEPARATOR: char = '/';

/// The text of a path, with the ways to extend it and take it apart. The root's is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StepPath<'a>(&'a str);

impl<'a> StepPath<'a> {
    /// What stands between the labels of an [abbreviated](Self::abbreviate) path.
    pub const DISPLAY_SEPARATOR: &'static str = " › ";

    /// Reads `text` as a path. Any text is one.
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// The text of the path with these labels, outermost first. Empty labels are left out.
    pub fn from_labels(labels: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let mut path = String::new();
        for label in labels {
            let label = label.as_ref();
            if !path.is_empty() && !label.is_empty() {
                path.push(SEPARATOR);
            }
            path.push_str(label);
        }
        path
    }

    /// The path as it is stored.
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// The text of the path of a child with this label.
    pub fn join(self, label: &str) -> String {
        Self::from_labels([self.0, label])
    }

    /// The range of texts that holds exactly the paths below this one.
    pub fn descendants(self) -> std::ops::Range<String> {
        // `0` is the character after the separator.
        format!("{self}{SEPARATOR}")..format!("{self}0")
    }

    /// The path's levels, outermost first.
    pub fn segments(self) -> impl Iterator<Item = PathSegment<'a>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let rest = self.0.get(start..).filter(|rest| !rest.is_empty())?;
            let text = &rest[..label_length(rest)];
            let end = start + text.len();
            start = end + 1;
            Some(PathSegment { text, path: Self(&self.0[..end]) })
        })
    }

    /// Whether `query` names this step: by its whole path, the end of it, its `name`, or its
    /// [abbreviation](Self::abbreviate).
    pub fn matches(self, query: &str) -> bool {
        if query.contains(Self::DISPLAY_SEPARATOR) && self.is_abbreviated_as(query) {
            return true;
        }
        if let Some(above) = self.0.strip_suffix(query)
            && (above.is_empty() || above.ends_with(SEPARATOR))
        {
            return true;
        }
        let (without_repeat, _) = split_repeat(self.0);
        without_repeat.ends_with(&format!("({query})"))
    }

    fn is_abbreviated_as(self, name: &str) -> bool {
        let (above, own) = self.abbreviate();
        name.strip_prefix(&above) == Some(own)
    }

    /// The keys, iterations and names that lead to the step, and its own label.
    pub fn abbreviate(self) -> (String, &'a str) {
        let mut segments: Vec<_> = self.segments().collect();
        let Some(own) = segments.pop() else { return (String::new(), "") };
        let mut above = String::new();
        for segment in segments {
            if segment.label().is_distinctive() {
                above.push_str(segment.text);
                above.push_str(Self::DISPLAY_SEPARATOR);
            }
        }
        (above, own.text)
    }
}

impl fmt::Display for StepPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// One level of a [`StepPath`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathSegment<'a> {
    /// Its label, as it is written.
    pub text: &'a str,
    /// The path down to and including it.
    pub path: StepPath<'a>,
}

impl<'a> PathSegment<'a> {
    /// Its label, taken apart.
    pub fn label(self) -> Label<'a> {
        Label::parse(self.text)
    }
}

/// What a node adds to its parent's path. `Display` writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label<'a> {
    /// What the node is.
    pub kind: LabelKind<'a>,
    /// The `2` of `Task~2`, which tells apart siblings that would have the same label.
    pub repeat: Option<u64>,
}

/// The forms that a [`Label`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelKind<'a> {
    /// `Claude` or `Claude(review)`.
    Element {
        /// The element's tag.
        tag: &'a str,
        /// Its `name` prop.
        name: Option<&'a str>,
    },
    /// `if`, `match` or `for`.
    Region(&'a str),
    /// `[key]`: an item of a `for`.
    Item(&'a str),
    /// `#2`: an iteration of a loop.
    Iteration(u64),
}

impl<'a> Label<'a> {
    /// The label of the first node of its kind among its siblings.
    pub fn new(kind: LabelKind<'a>) -> Self {
        Self { kind, repeat: None }
    }

    /// The label `text`, with `repeat` in place of the number that it has.
    pub fn renumber(text: &str, repeat: Option<u64>) -> String {
        let (unnumbered, _) = split_repeat(text);
        match repeat {
            Some(repeat) => format!("{unnumbered}~{repeat}"),
            None => unnumbered.to_owned(),
        }
    }

    fn parse(text: &'a str) -> Self {
        let (text, repeat) = split_repeat(text);
        Self { kind: LabelKind::parse(text), repeat }
    }

    /// Whether it is an `if`, `match`, `for` or `{…}`, which only holds what a reader cares about.
    pub fn is_syntax(self) -> bool {
        matches!(self.kind, LabelKind::Region(_) | LabelKind::Element { tag: "{…}", name: None })
    }

    /// Whether it holds a key, an iteration or a name, which tell a step from others like it.
    pub fn is_distinctive(self) -> bool {
        !matches!(self.kind, LabelKind::Region(_) | LabelKind::Element { name: None, .. })
    }
}

impl<'a> LabelKind<'a> {
    fn parse(text: &'a str) -> Self {
        if matches!(text, "if" | "match" | "for") {
            return Self::Region(text);
        }
        if let Some(rest) = text.strip_prefix('[') {
            return Self::Item(rest.strip_suffix(']').unwrap_or(rest));
        }
        if let Some(Ok(number)) = text.strip_prefix('#').map(str::parse) {
            return Self::Iteration(number);
        }
        match text.split_once('(') {
            Some((tag, rest)) => {
                Self::Element { tag, name: Some(rest.strip_suffix(')').unwrap_or(rest)) }
            }
            None => Self::Element { tag: text, name: None },
        }
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            LabelKind::Element { tag, name: Some(name) } => write!(f, "{tag}({name})")?,
            LabelKind::Element { tag, name: None } | LabelKind::Region(tag) => f.write_str(tag)?,
            LabelKind::Item(key) => write!(f, "[{key}]")?,
            LabelKind::Iteration(number) => write!(f, "#{number}")?,
        }
        match self.repeat {
            Some(repeat) => write!(f, "~{repeat}"),
            None => Ok(()),
        }
    }
}

/// Splits `Task~2` into `Task` and 2.
fn split_repeat(text: &str) -> (&str, Option<u64>) {
    if let Some((before, digits)) = text.rsplit_once('~')
        && let Ok(repeat) = digits.parse()
    {
        return (before, Some(repeat));
    }
    (text, None)
}

/// The length of the first label of `path`, which ends at the first slash outside brackets.
fn label_length(path: &str) -> usize {
    let mut depth = 0_usize;
    let mut after_first_closing = None;
    for (index, character) in path.char_indices() {
        match character {
            '[' | '(' => depth += 1,
            ']' | ')' => depth = depth.saturating_sub(1),
            SEPARATOR if depth == 0 => return index,
            SEPARATOR if split_repeat(&path[..index]).0.ends_with([']', ')']) => {
                after_first_closing.get_or_insert(index);
            }
            _ => {}
        }
    }
    // A key or a name may open a bracket that it never closes.
    match after_first_closing {
        Some(index) if depth > 0 => index,
        _ => path.len(),
    }
}
