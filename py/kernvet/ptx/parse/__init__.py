"""From PTX text to a module, with every name resolved."""
