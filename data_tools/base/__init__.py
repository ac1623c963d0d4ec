"""What every part uses: findings, progress, threads, and files that appear whole."""
