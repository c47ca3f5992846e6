"""`hone exec` puts this folder on PYTHONPATH, so every Python process runs its sitecustomize."""
