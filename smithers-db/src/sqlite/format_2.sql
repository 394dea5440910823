UPDATE smithers_format SET version = 2;
