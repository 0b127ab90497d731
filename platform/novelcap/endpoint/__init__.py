"""`model.kind: endpoint`: a row that a served vision-language model captions, through OpenAI's chat API."""
