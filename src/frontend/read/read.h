/* Reading models and tensors. The format is told from the content; bad files are rejected. */
#ifndef NNC_FRONTEND_READ_READ_H
#define NNC_FRONTEND_READ_READ_H

#include "frontend/model.h"

Model *read_model(const char *path);
/* `path` names the bytes in messages, and is where side files are looked for. */
Model *parse_model(const char *path, const char *bytes, size_t length);

/* From .npy, IDX (also gzipped), TensorProto or CSV. */
Tensor *read_tensor(const char *path);

#endif
