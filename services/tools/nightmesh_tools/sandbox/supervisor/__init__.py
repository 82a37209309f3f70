"""The processes that stand outside a Landlock sandbox: one launcher, and a supervisor for each command.

Landlock can only grant or refuse whole folders, and it does not see a file's mode or a socket's address. So seccomp
hands those system calls to the command's supervisor. The supervisor never checks a call and then lets it through,
because another thread could change its arguments in between. It either makes the call itself, on what it has checked,
or leaves the call to Landlock.

The launcher forks for every command, so this package imports only itself and a little of the standard library.
"""
