//! Fixes as code: snippets, and patches to the user's own files.
