#include "kernels/device.h"

void epilogue_run(Device *device, const Epilogue *epilogue, const void *gemm, int32_t rows, int32_t cols) {
    switch (epilogue->kind) {
    case EPILOGUE_NONE:
        break;
    case EPILOGUE_SWIGLU:
        device->ops->swiglu(device, epilogue->out, gemm, rows, cols / 2);
        break;
    case EPILOGUE_SWIGLU_BACKWARD:
        device->ops->swiglu_backward(device, epilogue->out, gemm, epilogue->gate_up, rows, cols);
        break;
    case EPILOGUE_SOFTMAX_BLOCKS:
        device->ops->softmax_blocks(device, epilogue->logits);
        break;
    }
}

void matmul_with_epilogue(Device *device, const Matmul *gemm, const Epilogue *epilogue) {
    if (epilogue->kind != EPILOGUE_NONE && device->ops->matmul_fused(device, gemm, epilogue))
        return;
    device->ops->matmul(device, gemm);
    epilogue_run(device, epilogue, gemm->out, gemm->m, gemm->n);
}
