//! Trusts.
