"""Questions, answers and edits. Each turns a fitted model into a new one."""
