#include "redact/words.h"

enum { LONGEST_WORD = 32, LONGEST_ACRONYM = 10, SHORTEST_SYLLABLE = 3, LONGEST_NUMBERED_WORD = 12 };

static const char common_words[] =
    "a about above accumulation actual add addmm address after again all alloc allocate allocated allocating "
    "allocation allocator allowed already also an and another any api apply are arg args argument arguments array as "
    "assert assertion asynchronously at attempt attempted attribute autograd available avoid axis b back backend "
    "backward bad batch batches be because been before being between bf16 bfloat16 bias block bmm bool boolean both "
    "bounds broadcast broken broadcasting buffer bus but by byte bytes c cache call called calling can cannot "
    "capacity capacty cast caught change channel channels check checkpoint child class classes closed code collective "
    "compile complex computation compute conf config connection consider contain contains contiguous contracting conv "
    "conv1d conv2d conv3d convert converted correct could cpp cpu create created cublas cuda cudnn current data "
    "dataloader dataset debugging decay default defaultcpuallocator detach detected dev device devices did different "
    "dim dimension dimensions dims dir directory disk distributed divisible division do documentation does double dot "
    "dropout dtype due during each either element elements embedding empty enable end enforce enough environment "
    "epoch epochs equal err error errors eval exceed exceeded exceeds except exception exhausted exist exists exit "
    "exited expand expandable expanded expected fail failed failure false fault file files find finite first float "
    "float16 float32 float64 fn for format forward found fp16 fp32 fragmentation free freed from full function gb "
    "general get gib given gloo got gpu gpus grad gradient gradients graph greater group groups had half handle has "
    "have hidden hip host if illegal image images implemented in including incompatible inconsistent incorrect index "
    "indices inf infinite initialized inplace input inputs instead insufficient int int32 int64 int8 integer internal "
    "into invalid is it item items its just kb kernel kib killed label labels large larger last launch layer layers "
    "leaf learning least left len length less limit line linear list load loader loading local log long loss lr "
    "management many mask mat1 mat2 match matmul matrix max may mb mem memory method mib might min mismatch missing "
    "mm mode model modified module momentum more most multiple multiplied must name nan nccl need needed needs "
    "negative new no node nodes non none not nproc num number numpy object of on once one only oom op open operation "
    "operator optimizer or other out output outputs outside overflow padding parameter parameters pass path peer per "
    "permission pid please point positive possible process processes pytorch raise raised ran range rank ranks rate "
    "read received reduce reduction refused remote reported require required requires reserved reset reshape resize "
    "resource result resume retain run running runtime s same sample samples save saved scalar second see seed "
    "segmentation segments self sequence set setting shape shaped shapes shared shm should side sigabrt sigbus sigint "
    "sigkill signal sigsegv sigterm singleton size sizes small smaller so some space split stack state status step "
    "steps storage stream stride string subprocess such support supported t target targets tensor tensors terminated "
    "test than that the their there they this through time timed timeout to too torch total train training tried "
    "triggered true try trying tuple two type types uint8 unable unallocated undefined unexpected unexpectedly "
    "unknown unsupported up use used using val valid validation value values variable variables vector version view "
    "warmup was weight weights were when where which while will with within without worker workers world write wrong "
    "x xla xpu you your zero";

size_t run_length(Str text, bool (*belongs)(char)) {
    size_t length = 0;
    while (length < text.length && belongs(text.data[length])) length++;
    return length;
}

bool is_common_word(Str word) {
    char lower[LONGEST_WORD];
    TRY(word.length <= sizeof lower);
    for (size_t i = 0; i < word.length; i++) lower[i] = (char)(word.data[i] | (is_upper(word.data[i]) ? 0x20 : 0));
    return str_is_any((Str){lower, word.length}, common_words);
}

// Random letters change their case every other letter.
bool is_spelled_like_a_word(Str word) {
    TRY(word.length <= LONGEST_WORD && run_length(word, is_letter) == word.length);
    if (run_length(str_skip(word, 1), is_lower) + 1 == word.length) return true;
    while (word.length) {
        size_t capitals = run_length(word, is_upper), small = run_length(str_skip(word, capitals), is_lower);
        TRY(capitals <= LONGEST_ACRONYM);
        TRY(small == 0 || small >= SHORTEST_SYLLABLE || is_common_word((Str){word.data, capitals + small}));
        word = str_skip(word, capitals + small);
    }
    return true;
}

// "fp16", "S3" or "wav2vec2".
static bool is_numbered_word(Str word) {
    size_t digits = 0, capitals = 0;
    for (size_t i = 0; i < word.length; i++) {
        digits += is_digit(word.data[i]);
        capitals += is_upper(word.data[i]);
    }
    bool has_one_case = capitals == 0 || capitals + digits == word.length;
    return digits >= 1 && digits <= 3 && has_one_case && word.length <= LONGEST_NUMBERED_WORD;
}

bool is_spelled_like_a_name(Str name) {
    TRY(name.length && run_length(name, is_name_character) == name.length);
    while (name.length) {
        Str word = {name.data, run_length(name, is_alphanumeric)};
        TRY(is_spelled_like_a_word(word) || is_numbered_word(word));
        name = str_skip(name, word.length + 1);
    }
    return true;
}
