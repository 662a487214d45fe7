#include "read/trial/names.h"

#include "base/json/tokens.h"

#include <ctype.h>

#define REDUCTION_PREFIX "smdebug/reductions/"

static bool add_members(Arena *arena, Str collection, Str list, Memberships *memberships) {
    Buffer name = {0};
    Str item;
    for (JsonCursor cursor = json_enter(list); json_next_item(&cursor, &item); name.count = 0) {
        uint32_t id;
        TRY(json_decode(arena, &name, item) && intern(arena, &memberships->names, buffer_str(&name), &id) &&
            vec_cover(arena, &memberships->collections, id));
        Buffer *joined = &memberships->collections.items[id];
        TRY((!joined->count || buffer_add(arena, joined, STR(","))) && buffer_add(arena, joined, collection));
    }
    return true;
}

bool parse_collections(Arena *arena, Str json, Memberships *memberships, bool *is_valid) {
    Str all = json_member(str_trim(json), "collections"), name, collection;
    JsonCursor cursor = json_enter(all);
    while (json_next_member(&cursor, &name, &collection))
        TRY(add_members(arena, name, json_member(collection, "tensor_names"), memberships));
    *is_valid = all.length && !cursor.broken;
    return true;
}

bool split_reduction_name(Str name, Str *reduction, Str *base) {
    TRY(str_starts(name, REDUCTION_PREFIX));
    *base = str_skip(name, strlen(REDUCTION_PREFIX));
    *reduction = str_take(base, '/');
    return base->length && !str_starts(*base, REDUCTION_PREFIX);
}

// PyTorch's "fc_input_0" or Keras's "fc/inputs" give the layer "fc".
static bool split_port(Str name, const char *pytorch, const char *keras, Str *layer, int64_t *port) {
    const char *at = str_find_last(name, pytorch);
    *port = at ? parse_integer(str_between(at + strlen(pytorch), name.data + name.length)) : UNKNOWN;
    if (*port < 0) at = str_find(name, keras);
    if (at) *layer = str_between(name.data, at);
    return at != NULL;
}

// "gradient/Net_fc.weight" or "gradients/fc/kernelGrad" give "Net_fc" and "fc".
static Str layer_of_parameter(Str name) {
    if (str_starts_any(name, "gradient/ gradients/")) str_take(&name, '/');
    const char *end = str_find(name, "/weights/");
    if (!end) end = str_find_last(name, "/");
    if (!end) end = str_find_last(name, ".");
    return end ? str_between(name.data, end) : STR("");
}

static Str in_lower_case(Str text, char *lower, size_t size) {
    text = str_skip(text, text.length - min_size(text.length, size));
    for (size_t i = 0; i < text.length; i++) lower[i] = (char)tolower((unsigned char)text.data[i]);
    return (Str){lower, text.length};
}

static LayerKind kind_of_layer(Str layer) {
    const char *dot = str_find_last(layer, ".");
    // In "embeddings.norm" the last part names the layer, and in "tanh_blocks.1" nothing does.
    if (dot) layer = str_between(dot + 1, layer.data + layer.length);
    char lower[64];
    layer = in_lower_case(layer, lower, sizeof lower);
    if (str_has_any(layer, "leaky prelu rrelu hard logsigmoid log_sigmoid shrink")) return LAYER_OTHER;
    return str_has_any(layer, "relu re_lu") ? LAYER_RELU
           : str_has(layer, "tanh")         ? LAYER_TANH
           : str_has(layer, "sigmoid")      ? LAYER_SIGMOID
           : str_has(layer, "emb")          ? LAYER_EMBEDDING
                                            : LAYER_OTHER;
}

static bool is_loss_layer(Str layer) {
    while (layer.length && is_digit(layer.data[layer.length - 1])) layer.length--;
    return str_ends_nocase(layer, "loss");
}

static TensorRole role_of(Str name, Str collections, Str *layer) {
    int64_t port;
    if (split_reduction_name(name, &(Str){0}, &(Str){0})) return TENSOR_REDUCTION;
    if (str_starts_any(name, "gradient/ gradients/") || is_in_collections(collections, STR("gradients")))
        return *layer = layer_of_parameter(name), TENSOR_GRADIENT;
    if (is_in_collections(collections, STR("losses")) || str_is_any(name, "loss val_loss")) return TENSOR_LOSS;
    if (is_in_collections(collections, STR("optimizer_variables"))) return TENSOR_OTHER;
    if (str_starts(name, "scalar/") || is_in_collections(collections, STR("metrics"))) return TENSOR_SCALAR;
    if (str_ends(name, "labels") || is_in_collections(collections, STR("labels"))) return TENSOR_LABELS;
    if (str_ends(name, "predictions") || is_in_collections(collections, STR("predictions"))) return TENSOR_PREDICTIONS;
    if (str_starts(name, "model_input")) return TENSOR_MODEL_INPUT;
    if (split_port(name, "_input_", "/inputs", layer, &port))
        return !is_loss_layer(*layer) || port > 1 ? TENSOR_LAYER_INPUT : port == 1 ? TENSOR_LABELS : TENSOR_PREDICTIONS;
    if (split_port(name, "_output_", "/outputs", layer, &port))
        return is_loss_layer(*layer) ? TENSOR_LOSS : TENSOR_LAYER_OUTPUT;
    bool is_bias = is_in_collections(collections, STR("biases")) || str_has_any(name, ".bias _bias /bias");
    if (!is_bias && !is_in_collections(collections, STR("weights")) && !str_has_any(name, ".weight _weight /weights/"))
        return TENSOR_OTHER;
    *layer = layer_of_parameter(name);
    return is_bias ? TENSOR_BIAS : TENSOR_WEIGHT;
}

bool classify_tensor(Builder *builder, const Memberships *memberships, Str name, Tensor *tensor) {
    uint32_t id = intern_find(&memberships->names, name);
    Str collections = id == NO_ROW ? STR("") : buffer_str(&memberships->collections.items[id]), layer = STR("");
    tensor->role = (uint8_t)role_of(name, collections, &layer);
    tensor->layer_kind = (uint8_t)kind_of_layer(layer);
    return builder_valid_string(builder, layer, &tensor->layer) &&
           builder_valid_string(builder, collections, &tensor->collections);
}

static bool is_of_parameter(const Tensor *tensor) {
    return tensor->role == TENSOR_WEIGHT || tensor->role == TENSOR_BIAS || tensor->role == TENSOR_GRADIENT;
}

// Empty unless all parameters have the same.
static Str model_name(const Capture *capture, size_t first) {
    Str model = STR("");
    for (size_t i = first; i < capture->tensors.count; i++) {
        const Tensor *tensor = &capture->tensors.items[i];
        if (!is_of_parameter(tensor) || !tensor->layer) continue;
        Str layer = capture_text(capture, tensor->layer), prefix = str_take(&layer, '_');
        if (!layer.length || !isupper((unsigned char)prefix.data[0]) || (model.length && !str_equal(model, prefix)))
            return STR("");
        model = prefix;
    }
    return model;
}

bool separate_model_name(Builder *builder, size_t first) {
    Capture *capture = builder->capture;
    const char *model = text_copy(&builder->scratch, model_name(capture, first));
    TRY(model);
    for (size_t i = first; i < capture->tensors.count; i++) {
        Tensor *tensor = &capture->tensors.items[i];
        Str layer = capture_text(capture, tensor->layer);
        // With no parameter saved, a capital tells the class from the model's attributes.
        bool is_model = model[0] ? str_is(layer, model) : isupper((unsigned char)layer.data[0]) && !str_has(layer, ".");
        if (tensor->role == TENSOR_LAYER_INPUT && is_model && !tensor->layer_kind) tensor->role = TENSOR_MODEL_INPUT;
        if (!model[0] || !is_of_parameter(tensor) || !tensor->layer) continue;
        const char *rest = text_copy(&builder->scratch, str_skip(layer, strlen(model) + 1));
        TRY(rest && builder_string(builder, str(rest), &tensor->layer));
    }
    return true;
}
