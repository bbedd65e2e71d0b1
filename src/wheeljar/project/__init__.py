"""What to pack: a project, a plain directory or a script, with its settings and requirements."""
