"""The training loop and its parts. Teachers, students and shard teachers differ only in their plan."""
