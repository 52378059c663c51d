"""Composes and checks configs. All that knows Hydra's insides is here."""
