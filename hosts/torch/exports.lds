{ global: pf_torch_register; local: *; };
