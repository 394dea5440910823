//! The reactive graph, scheduler and control components of Smithers workflows.
