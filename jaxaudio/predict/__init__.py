"""A trained run at work: its networks as one classifier, over recordings of any length."""
