"""Rules, skills, workflows and subagents, as their files describe them."""
