"""What a problem's structure reveals: its scales and its singularities."""
