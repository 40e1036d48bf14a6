{ global: CreateEpFactories; ReleaseEpFactory; local: *; };
