/* A stand-in for NVIDIA's profilers: NVTX loads it through NVTX_INJECTION64_PATH, and it prints each range.
 */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static nvtxDomainHandle_t create_domain(const char* name) {
    return (nvtxDomainHandle_t)name;
}

static int push_range(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* attributes) {
    return printf("[%s: %s", (const char*)domain, attributes->message.ascii);
}

static int pop_range(nvtxDomainHandle_t domain) {
    (void)domain;
    return printf("]\n");
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
    const NvtxExportTableCallbacks* callbacks = export_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size)) return 0;
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push_range;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop_range;
    return 1;
}
