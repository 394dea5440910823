//! Durable workflows for AI coding agents.
