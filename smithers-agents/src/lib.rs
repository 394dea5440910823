//! Steps that run coding agents, commands and git in Smithers workflows.
