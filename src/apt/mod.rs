//! Apt repositories: versions, relations, indexes, signatures and solving.
