def format_duration(seconds):
    """Format a whole number of seconds for display, such as '3:07'."""
    minutes = seconds // 60
    seconds = seconds % 60
    return f"{minutes}:{seconds:02d}"
