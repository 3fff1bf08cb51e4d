//! The CPU backend of fusor.
