//! A subscriber that keeps each `tracing` span with its fields.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

#[derive(Clone, Debug)]
pub struct Span {
    pub name: &'static str,
    /// Each as `Debug` prints it.
    pub fields: HashMap<&'static str, String>,
}

impl Visit for Span {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.fields.insert(field.name(), format!("{value:?}"));
    }
}

/// A span's id is its position, from 1.
#[derive(Default)]
struct Recorder(Mutex<Vec<Span>>);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("fusor")
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let mut span = Span { name: attributes.metadata().name(), fields: HashMap::new() };
        attributes.record(&mut span);
        let mut spans = self.0.lock().unwrap();
        spans.push(span);
        Id::from_u64(spans.len() as u64)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        values.record(&mut self.0.lock().unwrap()[id.into_u64() as usize - 1]);
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

/// Runs `work`, and gives the spans that it opened on this thread.
pub fn recorded<R>(work: impl FnOnce() -> R) -> (R, Vec<Span>) {
    let recorder = Arc::new(Recorder::default());
    let result = tracing::subscriber::with_default(recorder.clone(), work);
    (result, recorder.0.lock().unwrap().clone())
}
