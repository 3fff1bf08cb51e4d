//! The two ways in which each program is written.

use fusor::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// With Rust's own loops.
    Plain,
    /// With `iterate` and `scan`, or `jit` where there is no loop.
    Compiled,
}

impl Form {
    pub const ALL: [Self; 2] = [Self::Plain, Self::Compiled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Compiled => "compiled",
        }
    }

    /// What to call a backend that runs this form.
    pub fn label(self, backend: &str) -> String {
        match self {
            Self::Plain => backend.into(),
            Self::Compiled => format!("{backend} compiled"),
        }
    }
}

/// One timed run, over inputs that are already on the device.
pub type Run<T> = Box<dyn Fn() -> Result<Vec<Array<T>>>>;

/// A program in both forms, over the same inputs.
pub struct Runs<T: Element = f32> {
    plain: Run<T>,
    compiled: Run<T>,
}

impl<T: Element> Runs<T> {
    pub fn new(
        plain: impl Fn() -> Result<Vec<Array<T>>> + 'static,
        compiled: impl Fn() -> Result<Vec<Array<T>>> + 'static,
    ) -> Self {
        Self { plain: Box::new(plain), compiled: Box::new(compiled) }
    }

    pub fn of(&self, form: Form) -> &Run<T> {
        match form {
            Form::Plain => &self.plain,
            Form::Compiled => &self.compiled,
        }
    }
}

/// Gives a `move` closure clones of these inputs, so the other form can own them too. Nothing is copied.
macro_rules! with_clones {
    ([$($input:ident),*], $run:expr) => {{
        $(let $input = $input.clone();)*
        $run
    }};
}

pub(super) use with_clones;
