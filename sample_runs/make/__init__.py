"""Makes the bundled runs: `make samples`.

The agents, tools and errors are real, and the data is generated. The model is a script, and its usage is counted
by a real tokenizer, which is fetched from Hugging Face on first use.
"""
