//! The conformance suite of fusor.
