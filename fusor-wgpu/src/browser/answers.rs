//! The questions that have been put to the browser, and that it has yet to answer.
//!
//! "Did that pipeline compile?" and "is the queue done?" are answered in no fixed order. A fence passes only when all
//! that was asked before it has its answer, so a read never gives the bytes of work that was silently refused.

use std::collections::BTreeSet;
use std::task::Waker;

use parking_lot::Mutex;

struct Questions {
    asked: u64,
    unanswered: BTreeSet<u64>,
    wakers: Vec<Waker>,
}

/// Those of all devices, since a page has one event loop.
static QUESTIONS: Mutex<Questions> =
    Mutex::new(Questions { asked: 0, unanswered: BTreeSet::new(), wakers: Vec::new() });

/// Unanswered until it is dropped.
pub(super) struct Question(u64);

impl Question {
    pub fn new() -> Self {
        let mut questions = QUESTIONS.lock();
        let number = questions.asked;
        questions.asked += 1;
        questions.unanswered.insert(number);
        Self(number)
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        let mut questions = QUESTIONS.lock();
        questions.unanswered.remove(&self.0);
        let wakers = std::mem::take(&mut questions.wakers);
        drop(questions);
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// The number of questions that must have their answers.
pub(crate) struct Fence(u64);

impl Fence {
    pub(super) const PASSED: Self = Self(0);

    /// After all that has been asked so far.
    pub(super) fn now() -> Self {
        Self(QUESTIONS.lock().asked)
    }

    pub(super) fn has_passed(&self) -> bool {
        QUESTIONS.lock().unanswered.first().is_none_or(|&oldest| oldest >= self.0)
    }
}

pub(super) fn wake_on_the_next(waker: &Waker) {
    let wakers = &mut QUESTIONS.lock().wakers;
    if !wakers.iter().any(|known| known.will_wake(waker)) {
        wakers.push(waker.clone());
    }
}

/// Runs `answer` from the event loop. Later fences wait for it.
pub(super) fn expect(answer: impl Future<Output = ()> + 'static) {
    let question = Question::new();
    wasm_bindgen_futures::spawn_local(async move {
        answer.await;
        drop(question);
    });
}
