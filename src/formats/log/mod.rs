//! Reads the output of the tools that create clusters.
