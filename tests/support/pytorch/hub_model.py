"""hub_model.py KIND ID CASES INPUT...: what transformers, with its defaults, makes of each input."""

import sys

import numpy as np
import transformers as hf
from cases import save_cases
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

kind, model_id, cases, *inputs = sys.argv[1:]

if kind == "speech":  # Each input is a .npy file of 16 kHz samples.
    processor = hf.AutoProcessor.from_pretrained(model_id)
    clips = [processor(np.load(path), sampling_rate=16_000, return_tensors="pt") for path in inputs]
    model = hf.AutoModelForCTC.from_pretrained(model_id)
    save_cases(cases, model, clips, lambda logits: processor.decode(logits[0].argmax(-1)))
elif kind == "image":  # Each input is an image file.
    processor = AutoImageProcessor.from_pretrained(model_id)
    images = [processor(Image.open(path).convert("RGB"), return_tensors="pt") for path in inputs]
    model = hf.AutoModelForImageClassification.from_pretrained(model_id)
    save_cases(cases, model, images, lambda logits: model.config.id2label[int(logits.argmax())])
else:  # Each input is a batch, with a text on each line.
    tokenizer = hf.AutoTokenizer.from_pretrained(model_id)
    texts = [
        tokenizer(batch.split("\n"), padding=True, truncation=True, return_tensors="pt") for batch in inputs
    ]
    save_cases(cases, hf.AutoModel.from_pretrained(model_id), texts)
