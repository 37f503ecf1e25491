/* Finite elements: one 6x6 elasticity matrix applied to a million 6x6 element matrices, in one call. */
#include "example.h"

enum { kElements = 1000000, kSize = 6, kEntries = kSize * kSize };

int main(void) {
    /* An isotropic material, by its Lame parameters, in Voigt notation. */
    const double lambda = 1.2, mu = 0.8;
    double material[kSize][kSize] = {{0}};
    for (int i = 0; i < 3; ++i) {
        for (int j = 0; j < 3; ++j) material[i][j] = i == j ? lambda + 2 * mu : lambda;
        material[3 + i][3 + i] = mu;
    }

    bmm_context* context = open_device();
    bmm_stream* stream = bmm_context_default_stream(context);
    bmm_tensor* shared = new_tensor(stream, BMM_F64, 2, DIMS(kSize, kSize));
    bmm_tensor* strains = new_tensor(stream, BMM_F64, 3, DIMS(kElements, kSize, kSize));
    bmm_tensor* stresses = new_tensor(stream, BMM_F64, 3, DIMS(kElements, kSize, kSize));
    check(bmm_tensor_upload(stream, shared, material, sizeof material));
    check(bmm_tensor_fill_uniform(stream, strains, -1, 1, 1));

    /* A batch stride of 0 shares the material among the elements. */
    Stopwatch watch = new_stopwatch(stream);
    while (another_lap(&watch)) {
        check(bmm_dgemm_strided_batched(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, kSize, kSize,
                                        kSize, 1, bmm_tensor_data(shared), kSize, 0, bmm_tensor_data(strains),
                                        kSize, kEntries, 0, bmm_tensor_data(stresses), kSize, kEntries,
                                        kElements));
    }

    /* Hooke's law, on every 999th element, which takes in the first and the last. */
    enum { kStep = 999, kChecked = (kElements - 1) / kStep + 1 };
    bmm_tensor* some_strains = new_view(strains, 0, 2, DIMS(kChecked, kEntries), DIMS(kStep * kEntries, 1));
    bmm_tensor* some_stresses = new_view(stresses, 0, 2, DIMS(kChecked, kEntries), DIMS(kStep * kEntries, 1));
    double(*strain)[kSize][kSize] = download(stream, some_strains);
    double(*stress)[kSize][kSize] = download(stream, some_stresses);
    for (int e = 0; e < kChecked; ++e) {
        for (int j = 0; j < kSize; ++j) {
            const double dilation = strain[e][0][j] + strain[e][1][j] + strain[e][2][j];
            for (int i = 0; i < kSize; ++i) {
                const double expected =
                    i < 3 ? lambda * dilation + 2 * mu * strain[e][i][j] : mu * strain[e][i][j];
                expect_near("a stress", stress[e][i][j], expected, 1e-13);
            }
        }
    }
    printf("one 6x6 material @ %d element matrices in f64: %d of them checked against Hooke's law\n",
           kElements, kChecked);
    print_speed(&watch, 2.0 * kElements * kEntries * kSize);

    free(strain);
    free(stress);
    bmm_tensor* tensors[] = {shared, strains, stresses, some_strains, some_stresses};
    for (size_t i = 0; i < sizeof tensors / sizeof tensors[0]; ++i) bmm_tensor_release(tensors[i]);
    bmm_context_release(context);
    return 0;
}
