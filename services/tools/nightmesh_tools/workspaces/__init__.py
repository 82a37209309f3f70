"""Workspaces: which are open, what may be done in each, and the calls on a managed one."""
