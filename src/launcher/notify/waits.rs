//! Which of a run's waits its user is told of. A wide fan-out must not flood their phone.

use std::collections::BTreeMap;

use smithers_core::Event;
use smithers_db::{Millis, Seq, Waiting};

const MINUTE: Millis = 60_000;
/// The shortest wait that is told.
const LONG: Millis = 5 * MINUTE;
/// How much later than the last one that was told a wait must end, to be told too.
const LATER: Millis = 60 * MINUTE;

/// The open waits that nobody has been told of.
#[derive(Default)]
pub struct UntoldWaits {
    open: BTreeMap<Seq, Wait>,
    /// The end of the last long wait that was told.
    told_until: Option<Millis>,
}

pub struct Wait {
    pub request: Seq,
    pub path: String,
    pub waiting: Waiting,
    since: Millis,
}

/// A wait to tell of.
pub struct Due {
    pub wait: Wait,
    /// How many more of its kind it stands for.
    pub others: usize,
}

impl UntoldWaits {
    pub fn note(&mut self, event: &Event, now: Millis) {
        match event {
            Event::WaitStarted { request, path, waiting } => {
                let path = path.clone();
                let wait = Wait { request: *request, path, waiting: waiting.clone(), since: now };
                self.open.insert(*request, wait);
            }
            Event::WaitEnded { request } => _ = self.open.remove(request),
            _ => {}
        }
    }

    /// The oldest question, or else the longest of the long waits.
    pub fn take_due(&mut self, now: Millis) -> Option<Due> {
        let mut questions = self.take(|wait| wait.waiting.question.is_some());
        if !questions.is_empty() {
            let wait = questions.remove(0);
            return Some(Due { wait, others: questions.len() });
        }

        // A wait with no set end is long once it has lasted.
        let end = |wait: &Wait| wait.waiting.until.unwrap_or(now);
        let mut long = self.take(|wait| end(wait).saturating_sub(wait.since) >= LONG);
        long.sort_by_key(end);
        let wait = long.pop()?;
        let is_news = |told: Millis| end(&wait) > told.saturating_add(LATER);
        if !self.told_until.is_none_or(is_news) {
            return None;
        }
        self.told_until = Some(end(&wait));
        Some(Due { wait, others: long.len() })
    }

    fn take(&mut self, is_taken: impl Fn(&Wait) -> bool) -> Vec<Wait> {
        self.open.extract_if(.., |_, wait| is_taken(wait)).map(|(_, wait)| wait).collect()
    }
}

#[cfg(test)]
mod tests {
    use smithers_db::Question;

    use super::*;

    fn started(request: Seq, until_minute: Option<Millis>, question: Option<Question>) -> Event {
        let until = until_minute.map(|minute| minute * MINUTE);
        let waiting = Waiting { reason: String::new(), until, question };
        Event::WaitStarted { request, path: String::new(), waiting }
    }

    fn due(waits: &mut UntoldWaits, minute: Millis) -> Option<(Seq, usize)> {
        waits.take_due(minute * MINUTE).map(|due| (due.wait.request, due.others))
    }

    #[test]
    fn questions_that_are_open_together_are_told_once_and_an_answered_one_never() {
        let mut waits = UntoldWaits::default();
        for request in 1..=500 {
            let question = Question::Approval { prompt: String::new() };
            waits.note(&started(request, None, Some(question)), 0);
        }
        waits.note(&Event::WaitEnded { request: 1 }, 0);
        assert_eq!([due(&mut waits, 0), due(&mut waits, 0)], [Some((2, 498)), None]);
    }

    #[test]
    fn a_long_wait_is_told_unless_it_ends_soon_after_the_last_that_was() {
        let mut waits = UntoldWaits::default();
        let mut begin = |request, from, until| {
            waits.note(&started(request, Some(until), None), from * MINUTE);
            due(&mut waits, from)
        };
        assert_eq!(begin(1, 0, 4), None);
        assert_eq!(begin(2, 4, 19), Some((2, 0)));
        assert_eq!(begin(3, 19, 34), None);
        assert_eq!(begin(4, 34, 300), Some((4, 0)));
        assert_eq!(begin(5, 40, 300), None);
    }

    #[test]
    fn a_wait_with_no_end_is_told_once_it_has_lasted() {
        let mut waits = UntoldWaits::default();
        waits.note(&started(1, None, None), 0);
        assert_eq!([4, 5, 500].map(|minute| due(&mut waits, minute)), [None, Some((1, 0)), None]);
    }
}
