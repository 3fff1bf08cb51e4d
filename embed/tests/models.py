"""Writes models.json: what PyTorch gives for distilgpt2 and ResNet-18. It needs transformers and timm."""

import json
import pathlib

import timm
import torch
import transformers

PROMPT = "The capital of France is"
torch.set_grad_enabled(False)

tokens = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")(PROMPT).input_ids
gpt2, prompt, best = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), list(tokens), []
for _ in range(6):
    logit, token = gpt2(torch.tensor([tokens])).logits[0, -1].max(0)
    tokens.append(int(token))
    best.append([int(token), round(float(logit), 5)])

image = (torch.arange(3 * 96 * 128) * 7 % 251).reshape(1, 3, 96, 128) / 64 - 2
logits = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()(image)[0, ::50]
answers = {"text": PROMPT, "prompt": prompt, "best": best, "logits": [round(float(own), 5) for own in logits]}
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps(answers) + "\n")
