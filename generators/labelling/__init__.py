"""Later facts about a turn: readings, verdicts and labels."""
