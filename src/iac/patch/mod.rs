//! Fixes as edits to the user's own files.
